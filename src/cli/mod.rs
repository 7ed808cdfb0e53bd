//! The command line. Each verb has a file that converts arguments, calls the library and reports.

mod classify;
mod console;
mod convert;
mod decode;
mod decompose;
mod demo;
mod detect;
mod embed;
mod filter;
mod fit;
mod forecast;
mod info;
mod input;
mod output;
mod report;
mod sample;
mod score;
mod smooth;
mod table;

use std::ffi::OsString;

use clap::{CommandFactory, Parser, Subcommand};

use crate::error::{Error, Result};
use crate::progress::Progress;
use console::{Console, print};

/// Learns the dynamics of a video or a multichannel series, then samples, smooths, forecasts and scores it.
#[derive(Parser)]
#[command(name = "framefold", bin_name = "framefold", version)]
struct Arguments {
    #[command(subcommand)]
    verb: Verb,
    /// Use at most this many threads [default: one for each core]
    #[arg(long, global = true, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,
    /// Show no notes and no progress
    #[arg(short, long, global = true)]
    quiet: bool,
}

#[derive(Subcommand)]
enum Verb {
    Demo(demo::Demo),
    Fit(fit::Fit),
    Sample(sample::Sample),
    Smooth(smooth::Smooth),
    Filter(filter::Filter),
    Forecast(forecast::Forecast),
    Decompose(decompose::Decompose),
    Score(score::Score),
    Classify(classify::Classify),
    Detect(detect::Detect),
    Embed(embed::Embed),
    Decode(decode::Decode),
    Info(info::Info),
    Report(report::Report),
    Convert(convert::Convert),
    /// Print a completion script for a shell
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

impl Verb {
    fn run(self, progress: &Progress) -> Result<()> {
        match self {
            Self::Demo(verb) => verb.run(progress),
            Self::Classify(verb) => verb.run(progress),
            Self::Detect(verb) => verb.run(progress),
            Self::Fit(verb) => verb.run(progress),
            Self::Sample(verb) => verb.run(progress),
            Self::Smooth(verb) => verb.run(progress),
            Self::Filter(verb) => verb.run(progress),
            Self::Forecast(verb) => verb.run(progress),
            Self::Decompose(verb) => verb.run(progress),
            Self::Score(verb) => verb.run(progress),
            Self::Embed(verb) => verb.run(progress),
            Self::Decode(verb) => verb.run(progress),
            Self::Info(verb) => verb.run(progress),
            Self::Report(verb) => verb.run(progress),
            Self::Convert(verb) => verb.run(progress),
            Self::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Arguments::command(), "framefold", &mut script);
                print(String::from_utf8_lossy(&script).trim_end())
            }
        }
    }
}

/// Runs the `framefold` command on `arguments`, the first of which is the program's name.
///
/// Returns the exit code: 0 on success, 1 on bad data and 2 on bad usage. It takes over Ctrl-C,
/// which removes unfinished outputs and ends the process with the code 130.
pub fn run(arguments: impl IntoIterator<Item = impl Into<OsString> + Clone>) -> u8 {
    let arguments = match Arguments::try_parse_from(arguments) {
        Ok(arguments) => arguments,
        Err(message) => {
            let _ = message.print();
            return message.exit_code() as u8;
        }
    };
    console::clean_up_on_interrupt();
    // This fails only if the threads were set up before in this process, and then that setting stands.
    if let Some(threads) = arguments.threads {
        let _ = rayon::ThreadPoolBuilder::new().num_threads(threads.into()).build_global();
    }
    let console = Console::new(arguments.quiet);
    let result = arguments.verb.run(&Progress::new(console.clone()));
    console.clear();
    let Err(error) = result else { return 0 };
    // A reader such as `head` has seen all that it wants.
    if matches!(&error, Error::Io { source, .. } if source.kind() == std::io::ErrorKind::BrokenPipe) {
        return 0;
    }
    console.say(&format!("error: {error}"));
    match error {
        Error::Usage(_) => 2,
        Error::Interrupted => 130,
        _ => 1,
    }
}
