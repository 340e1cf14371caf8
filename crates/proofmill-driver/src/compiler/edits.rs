//! Changes to single lines of LLVM's textual output, for which its tools have no option.
//!
//! In the IR for SPIR-V, address space 1 is global memory, 2 is constant memory, and 4 is generic.

/// clang turns a kernel's global pointer into a generic one by way of an integer, which hides where it points.
/// It also gives each module a variable that only HIP's own runtime reads.
pub(super) fn keep_parameters_global(line: &str) -> String {
    let cast = || {
        line.strip_suffix(" to ptr addrspace(4)")?
            .trim_start()
            .strip_prefix('%')?
            .split_once(" = inttoptr ")
    };
    match cast() {
        Some((name, integer)) => format!(
            "%global.{name} = inttoptr {integer} to ptr addrspace(1)\n\
             %{name} = addrspacecast ptr addrspace(1) %global.{name} to ptr addrspace(4)"
        ),
        None if line.contains("@__hip_cuid") => String::new(),
        None => line.into(),
    }
}

/// Removes the last generic pointers, which are null, and moves clang's constants out of global memory. OpenCL
/// 3.0 makes both features optional, and Mesa aborts on a global variable with a value. Such a constant is only
/// ever the source of a copy.
pub(super) fn avoid_optional_features(line: &str) -> String {
    let line = line.replace("addrspacecast (ptr addrspace(4) null to ptr addrspace(1))", "null");
    if let Some(comparison) = null_test_as_integer(&line) {
        return comparison;
    }
    let Some(constant) = line.find("@constinit").or_else(|| line.find("@__const")) else {
        return line;
    };
    if constant == 0 {
        return line.replace("addrspace(1) constant", "addrspace(2) constant");
    }
    let (before, after) = line.split_at(constant);
    let Some((call, attributes)) = before.rsplit_once("addrspace(1)") else { return line };
    format!("{}addrspace(2){attributes}{after}", call.replace(".p1.i64(", ".p2.i64("))
}

/// `llc` may otherwise convert the null pointer in a specialisation constant, on which Mesa aborts too.
fn null_test_as_integer(line: &str) -> Option<String> {
    let (name, test) =
        line.strip_suffix(", null")?.trim_start().strip_prefix('%')?.split_once(" = icmp ")?;
    let (condition, pointer) = test.split_once(' ')?;
    Some(format!(
        "%address.{name} = ptrtoint {pointer} to i64\n%{name} = icmp {condition} i64 %address.{name}, 0"
    ))
}

/// NVIDIA's OpenCL takes a parameter in PTX for a pointer only if it names its state space.
pub(super) fn name_state_spaces(line: &str) -> String {
    line.replace(" .ptr .align ", " .ptr .global .align ")
}
