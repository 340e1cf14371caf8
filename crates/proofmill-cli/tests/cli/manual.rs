//! The commands that the README and the first pages of the manual give.

use std::fs;

use crate::{support::*, tools::modules};

/// Runs a page's `sh` blocks as one script, in a folder that has the checkout's examples.
///
/// What builds or tests the checkout is under way already, so `cargo` only checks its arguments.
fn run(page: &str, start: &str) -> String {
    run_then(page, start, "")
}

fn run_then(page: &str, start: &str, last_line: &str) -> String {
    let text = fs::read_to_string(checkout().join(page)).unwrap();
    let blocks = text.split("```sh\n").skip(1).map(|rest| rest.split_once("```").unwrap().0);
    let setting = r#"
        mkdir examples scripts && cp -r "$CHECKOUT/examples/cubic" examples
        test -x "$CHECKOUT/scripts/test.sh" && ln -s /bin/true scripts/test.sh
        cargo() { [[ "${*:1:3}" == 'install --locked --path' && -f $CHECKOUT/$4/src/main.rs ]]; }
        circom() { "$CIRCOM" "$@"; }
        snarkjs() { "$SNARKJS" "$@"; }"#;
    let folder = Folder::empty();
    let run = folder
        .script(&format!("{setting}\ncd {start}\n{}{last_line}", String::from_iter(blocks)))
        .env("CHECKOUT", checkout())
        .env("CIRCOM", modules("circom").join(".bin/circom2"))
        .env("SNARKJS", modules("snarkjs").join(".bin/snarkjs"));
    run.succeeds().stdout
}

#[test]
fn the_readme() {
    let verify =
        "snarkjs groth16 verify examples/cubic/verification_key.json public.json proof.json";
    assert_says(&run_then("README.md", ".", verify), &["OK"]);
}

#[test]
fn the_readmes_plot_shows_its_table() {
    let folder = Folder::empty();
    let plot = folder.script(r#""$CHECKOUT/scripts/plot-jobs.sh""#).env("CHECKOUT", checkout());
    assert_eq!(
        plot.succeeds().stdout,
        fs::read_to_string(checkout().join("docs/jobs.svg")).unwrap()
    );
}

#[test]
fn the_example() {
    assert_says(&run("examples/cubic/README.md", "examples/cubic"), &["OK"]);
}

#[test]
fn getting_started_with_circom() {
    assert_says(&run("docs/circom.md", "."), &["OK: the proof is valid", "[\"0x"]);
}

#[test]
fn production_keys() {
    assert_says(
        &run("docs/ceremonies.md", "."),
        &["Powers of Tau Ok!", "ZKey Ok!", "OK: the proof is valid"],
    );
}

#[test]
fn filecoins_trees() {
    assert_says(&run("docs/filecoin.md", "."), &["CommP CID:  baga"]);
}

#[test]
fn bellpersons_parameters() {
    assert_says(&run("docs/bellperson.md", "."), &["bellperson parameters"]);
}

#[test]
fn every_link_in_the_manual_leads_somewhere() {
    let others = ["README.md", "CHANGELOG.md"].map(|name| checkout().join(name));
    let pages = files_in(&checkout().join("docs")).into_keys().chain(others);
    let anchor = |line: &str| {
        let title = line.strip_prefix('#')?.trim_start_matches('#').trim().to_lowercase();
        Some(
            title
                .replace(' ', "-")
                .replace(|letter: char| !letter.is_alphanumeric() && letter != '-', ""),
        )
    };
    for page in pages.filter(|page| page.extension().is_some_and(|ending| ending == "md")) {
        let text = fs::read_to_string(&page).unwrap();
        let links = text.split("](").skip(1).map(|rest| rest.split_once(')').unwrap().0);
        for link in links.filter(|link| !link.starts_with("https://")) {
            let (file, heading) = link.split_once('#').unwrap_or((link, ""));
            let path =
                if file.is_empty() { page.clone() } else { page.with_file_name("").join(file) };
            let has_heading =
                |text: String| text.lines().filter_map(anchor).any(|own| own == heading);
            let leads = if heading.is_empty() {
                path.exists()
            } else {
                fs::read_to_string(path).is_ok_and(has_heading)
            };
            assert!(leads, "{page:?} has a broken link to {link}");
        }
    }
}
