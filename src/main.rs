//! The `framefold` command.

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    framefold::cli::run(std::env::args_os()).into()
}
