//! Tells macOS's linker that the interpreter which loads the module will supply Python's symbols.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    pyo3_build_config::add_extension_module_link_args();
}
