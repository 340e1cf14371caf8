//! snarkjs's ways of spelling a command: its aliases, any letter case, and long options with one dash.

use std::ffi::{OsStr, OsString};

use clap::{Arg, Command, CommandFactory};

use crate::arguments::Arguments;

const ALIASES: &[(&str, &str)] = &[
    ("g16p", "groth16 prove"),
    ("zpw", "groth16 prove"),
    ("g16f", "groth16 fullprove"),
    ("g16i", "groth16 fullprove"),
    ("g16v", "groth16 verify"),
    ("pkp", "plonk prove"),
    ("pkf", "plonk fullprove"),
    ("pkv", "plonk verify"),
    ("wc", "wtns calculate"),
    ("wchk", "wtns check"),
    ("zkev", "zkey export verificationkey"),
    ("zkesc", "zkey export soliditycalldata"),
    ("g16s", "groth16 setup"),
    ("zkn", "groth16 setup"),
    ("pks", "plonk setup"),
    ("ptn", "powersoftau new"),
    ("ptc", "powersoftau contribute"),
    ("ptb", "powersoftau beacon"),
    ("pt2", "powersoftau prepare phase2"),
    ("ptv", "powersoftau verify"),
    ("ptt", "powersoftau truncate"),
    ("ptcv", "powersoftau convert"),
    ("ptec", "powersoftau export challenge"),
    ("ptcc", "powersoftau challenge contribute"),
    ("ptir", "powersoftau import response"),
    ("zkc", "zkey contribute"),
    ("zkb", "zkey beacon"),
    ("zkv", "zkey verify r1cs"),
    ("zkvr", "zkey verify r1cs"),
    ("zkvi", "zkey verify init"),
    ("zkeb", "zkey export bellman"),
    ("zkbc", "zkey bellman contribute"),
    ("zkib", "zkey import bellman"),
    ("zkej", "zkey export json"),
    ("zkesv", "zkey export solidityverifier"),
    ("ptej", "powersoftau export json"),
    ("ri", "r1cs info"),
    ("rp", "r1cs print"),
    ("rej", "r1cs export json"),
    ("wd", "wtns debug"),
    ("wej", "wtns export json"),
    ("ffs", "fflonk setup"),
    ("ffp", "fflonk prove"),
    ("fff", "fflonk fullprove"),
    ("ffv", "fflonk verify"),
    ("fi", "file info"),
    // snarkjs's help leaves these older names out, but scripts still use them.
    ("info", "r1cs info"),
    ("print", "r1cs print"),
    ("calculatewitness", "wtns calculate"),
    ("generateverifier", "zkey export solidityverifier"),
    ("generatecall", "zkey export soliditycalldata"),
];

/// The positions of the arguments that are neither options nor their values.
fn words(command: &Command, line: &[OsString]) -> Vec<usize> {
    let takes_value = |text: &str| {
        let mut options =
            command.get_arguments().filter(|option| option.get_action().takes_values());
        options.any(|option| {
            option.get_long().is_some_and(|long| text.strip_prefix("--") == Some(long))
        })
    };
    let (mut words, mut arguments) =
        (Vec::new(), line.iter().map(|word| word.to_string_lossy()).enumerate().skip(1));
    while let Some((position, text)) = arguments.next().filter(|(_, text)| text != "--") {
        if takes_value(&text) {
            arguments.next();
        } else if !text.starts_with('-') {
            words.push(position);
        }
    }
    words
}

fn lowercase(word: &OsStr) -> String {
    word.to_string_lossy().to_lowercase()
}

/// snarkjs takes `-name=x` for `--name=x`, where clap would read `-n` with the value `ame=x`.
fn double_dashes(commands: [&Command; 2], line: &mut [OsString]) {
    let names = Vec::from_iter(
        commands.into_iter().flat_map(Command::get_arguments).filter_map(Arg::get_long),
    );
    for word in line.iter_mut().skip(1).take_while(|word| *word != "--") {
        let name = word.to_str().and_then(|text| text.strip_prefix('-')?.split('=').next());
        if name.is_some_and(|name| names.contains(&name)) {
            *word = format!("-{}", word.display()).into();
        }
    }
}

/// The line in our own spelling.
pub fn translate(mut line: Vec<OsString>) -> Vec<OsString> {
    let root = Arguments::command();
    let words = |line: &[OsString]| {
        let all = words(&root, line).into_iter();
        Vec::from_iter(all.skip_while(|&position| line[position] == "help"))
    };
    if let Some(&first) = words(&line).first()
        && let Some((_, full)) = ALIASES.iter().find(|(alias, _)| lowercase(&line[first]) == *alias)
    {
        line.splice(first..=first, full.split(' ').map(OsString::from));
    }
    let (mut command, mut last) = (&root, 0);
    for position in words(&line) {
        let word = lowercase(&line[position]);
        let Some(inner) = command.find_subcommand(&word) else { break };
        line[position] = word.into();
        // After an option, clap would take the `init` of `zkey verify init` for a file.
        if command.is_args_conflicts_with_subcommands_set() {
            line[last + 1..=position].rotate_right(1);
        }
        (command, last) = (inner, position);
    }
    double_dashes([&root, command], &mut line);
    line
}
