//! The `vedette` program. All of its work is in the library, beginning at `cli`.

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    vedette::cli::main()
}
