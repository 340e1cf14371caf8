//! The settings that users give as text. The library, the C interface, the command line and the service
//! all read them here.

use std::{env, time::Duration};

use proofmill_host::size;
use proofmill_runtime::lease::LockFolder;

use super::Options;
use crate::{Error, Priority, Result};

/// Changes the options as a text says, or gives the cause and the way out.
type Apply = fn(&mut Options, &str) -> std::result::Result<(), String>;

/// Each has the name of its command-line option. Its variable is that in capitals, after `PROOFMILL_`.
const SETTINGS: [(&str, Apply); 8] = [
    ("device", |options, text| {
        text.parse().map(|device| options.device = device).map_err(|error: Error| error.to_string())
    }),
    ("gpus", |options, text| {
        text.parse().map(|count| options.gpus = count).map_err(|error: Error| error.to_string())
    }),
    ("gpu-memory", |options, text| {
        size::parse(text)
            .map(|bytes| options.gpu_memory = Some(bytes))
            .map_err(|way_out| format!("{text:?} is no size; {way_out}"))
    }),
    ("priority", |options, text| {
        let unknown =
            || format!("{text:?} is no priority; give background, normal, urgent or critical");
        Priority::named(text).map(|priority| options.job.priority = priority).ok_or_else(unknown)
    }),
    // Turning it off asks for locks, whatever bellperson's variable says.
    ("no-lease", |options, text| {
        switch(text).map(|is_on| options.lock_folder = (!is_on).then(LockFolder::default_path))
    }),
    ("lease-timeout", |options, text| {
        seconds(text, 0).map(|time| options.lease_timeout = Some(time))
    }),
    ("holder-deadline", |options, text| {
        seconds(text, 1).map(|time| options.holder_deadline = time)
    }),
    ("preempt-bellperson", |options, text| {
        switch(text)
            .map(|is_on| options.bellperson.iter_mut().for_each(|locks| locks.preempts = is_on))
    }),
];

/// Both switches give up a safeguard, so a misspelt "off" must not turn one on.
fn switch(text: &str) -> std::result::Result<bool, String> {
    match &*text.trim().to_lowercase() {
        "1" | "y" | "yes" | "t" | "true" | "on" => Ok(true),
        "0" | "n" | "no" | "f" | "false" | "off" => Ok(false),
        _ => Err(format!("{text:?} is neither on nor off; give 1 or 0")),
    }
}

fn seconds(text: &str, min: u32) -> std::result::Result<Duration, String> {
    let count = text.trim().parse().ok().filter(|&count: &u32| count >= min);
    let invalid = || format!("{text:?} is no time; give a whole number of seconds from {min} up");
    count.map(|count| Duration::from_secs(count.into())).ok_or_else(invalid)
}

impl Options {
    /// The defaults, changed by the same variables as on the command line: `PROOFMILL_DEVICE`,
    /// `PROOFMILL_GPUS`, `PROOFMILL_GPU_MEMORY`, `PROOFMILL_PRIORITY`, `PROOFMILL_NO_LEASE`,
    /// `PROOFMILL_LEASE_TIMEOUT`, `PROOFMILL_HOLDER_DEADLINE` and `PROOFMILL_PREEMPT_BELLPERSON`. An empty
    /// one counts as unset.
    pub fn from_env() -> Result<Self> {
        Self::from_env_or(|_| None)
    }

    /// Like [`from_env`](Self::from_env), for a program with options of its own. `given` is asked for each
    /// setting by the name of proofmill's option, such as `gpu-memory`, and any text that it returns takes
    /// the variable's place.
    pub fn from_env_or<'a>(given: impl Fn(&str) -> Option<&'a str>) -> Result<Self> {
        let mut options = Self::default();
        for (name, apply) in SETTINGS {
            let variable = format!("PROOFMILL_{}", name.to_uppercase().replace('-', "_"));
            let (origin, text) = match (given(name), env::var_os(&variable)) {
                (Some(text), _) => (format!("--{name}"), text.into()),
                (None, Some(text)) if !text.is_empty() => {
                    (variable, text.to_string_lossy().into_owned())
                }
                _ => continue,
            };
            apply(&mut options, &text)
                .map_err(|cause| Error::Usage(format!("{origin}: {cause}")))?;
        }
        Ok(options)
    }
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    /// It runs itself again, since a test can't safely set variables.
    #[test]
    fn the_lease_s_variables_reach_the_library() {
        let variables = [
            ("PROOFMILL_LEASE_TIMEOUT", "7"),
            ("PROOFMILL_HOLDER_DEADLINE", "11"),
            ("PROOFMILL_PREEMPT_BELLPERSON", "true"),
        ];
        if variables.iter().any(|(name, value)| env::var(name).as_deref() != Ok(value)) {
            let mut again = Command::new(env::current_exe().unwrap());
            again
                .arg("the_lease_s_variables")
                .envs(variables)
                .env_remove("BELLPERSON_GPUS_PER_LOCK");
            let output = again.output().unwrap();
            return assert!(
                String::from_utf8_lossy(&output.stdout).contains("ok. 1 passed"),
                "{output:?}"
            );
        }
        let options = Options::from_env().unwrap();
        let times = (options.lease_timeout.unwrap().as_secs(), options.holder_deadline.as_secs());
        assert_eq!((times, options.bellperson.unwrap().preempts), ((7, 11), true));
    }
}
