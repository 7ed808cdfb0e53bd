//! The `framefold` command.

fn main() -> std::process::ExitCode {
    framefold::cli::run(std::env::args_os()).into()
}
