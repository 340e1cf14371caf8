//! What compiled kernels take of a multiprocessor, read from their cubins.

use std::collections::HashMap;

use object::{Object, ObjectSection, ObjectSymbol};
use proofmill_compute::{Program, kernel_sources};
use proofmill_driver::{Arch, Compiler};

/// Every architecture has this many registers in a multiprocessor, and gives threads a multiple of eight.
const REGISTERS: usize = 64 << 10;

// The attributes that `cuobjdump -elf` calls EIATTR_MAX_THREADS, _MIN_STACK_SIZE, _MAXREG_COUNT and _REGCOUNT.
const THREADS: u8 = 0x05;
const STACK: u8 = 0x12;
const REGISTER_CAP: u8 = 0x1b;
const REGISTER_COUNT: u8 = 0x2f;

#[derive(Debug)]
struct Resources {
    threads: usize,
    registers: usize,
    /// The most registers that its launch bound allows.
    register_cap: usize,
    /// Spilled registers, and the arguments of calls.
    stack_bytes: usize,
    shared_bytes: usize,
}

/// The attributes of an `.nv.info` section. Each has a format, a kind, and 16 bits that are its value or, in
/// format 4, the length of its words.
fn attributes(mut bytes: &[u8]) -> Vec<(u8, Vec<usize>)> {
    let mut all = Vec::new();
    while let [format, kind, low, high, rest @ ..] = bytes {
        let short = usize::from(u16::from_le_bytes([*low, *high]));
        let (words, rest) = rest.split_at(if *format == 4 { short } else { 0 });
        let words = words.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word) as usize);
        all.push((*kind, if *format == 4 { words.collect() } else { vec![short] }));
        bytes = rest;
    }
    all
}

fn resources(programs: &[Program], arch: Arch) -> HashMap<String, Resources> {
    let (compiler, mut all) = (Compiler::from_env(), HashMap::new());
    for source in kernel_sources(programs, arch.into()).unwrap() {
        let cubin = compiler.cubin(&source, arch, None).unwrap().bytes;
        let file = object::File::parse(&*cubin).unwrap();
        let section = |name: &str| attributes(file.section_by_name(name).unwrap().data().unwrap());
        for &kernel in &source.kernels {
            let symbol = file.symbol_by_name(kernel).unwrap().index().0;
            let (common, own) = (section(".nv.info"), section(&format!(".nv.info.{kernel}")));
            let listed = |kind| {
                common.iter().find(|(its, words)| *its == kind && words[0] == symbol).unwrap().1[1]
            };
            let own = |kind| own.iter().find(|(its, _)| *its == kind).unwrap().1[0];
            let fixed =
                file.section_by_name(&format!(".nv.shared.{kernel}")).map_or(0, |its| its.size());
            // From sm_90 on, the section includes the kibibyte that the driver reserves.
            let fixed = fixed.saturating_sub(if arch.major >= 9 { 1024 } else { 0 });
            let dynamic = source.shared_bytes.iter().find(|(its, _)| *its == kernel);
            let taken = Resources {
                threads: own(THREADS),
                registers: listed(REGISTER_COUNT),
                register_cap: own(REGISTER_CAP),
                stack_bytes: listed(STACK),
                shared_bytes: fixed as usize + dynamic.map_or(0, |&(_, bytes)| bytes as usize),
            };
            all.insert(format!("{kernel} of {}", source.name), taken);
        }
    }
    all
}

/// Compiles the programs, and checks each kernel against the architecture's limits.
pub fn assert_fits(programs: &[Program], arch: &str) {
    let arch: Arch = arch.parse().unwrap();
    let tuned = resources(programs, "sm_90".parse().unwrap());
    for (name, taken) in resources(programs, arch) {
        let (context, stack_on_sm_90) =
            (format!("{name} on {arch}: {taken:?}"), tuned[&name].stack_bytes);
        let blocks = arch.resident_blocks(taken.threads, taken.shared_bytes);
        assert!(blocks > 0 && taken.shared_bytes <= arch.shared_bytes(), "{context}");
        assert!(taken.registers.next_multiple_of(8) * taken.threads <= REGISTERS, "{context}");
        // No register is given up for blocks that couldn't be resident anyway. Each of a multiprocessor's four
        // partitions has a quarter of the registers, and whole warps.
        let warps = (blocks * taken.threads).div_ceil(32).next_multiple_of(4);
        assert!(taken.register_cap >= (REGISTERS / (32 * warps) / 8 * 8).min(255), "{context}");
        assert!(taken.stack_bytes <= stack_on_sm_90 + stack_on_sm_90 / 8 + 64, "{context}");
    }
}
