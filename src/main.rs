fn main() -> std::process::ExitCode {
    vedette::cli::main()
}
