//! On Linux the binary is linked at a fixed address.
//!
//! Otherwise each start has to patch 140,000 pointers, which is most of a hook's time and several megabytes in each
//! process. The stack, the heap and the system's libraries are still placed at random.

fn main() {
    let is = |name: &str, value: &str| std::env::var(name).is_ok_and(|found| found == value);
    if is("CARGO_CFG_TARGET_OS", "linux") && is("CARGO_CFG_TARGET_ENV", "gnu") {
        println!("cargo::rustc-link-arg-bins=-no-pie");
    }
    println!("cargo::rerun-if-changed=build.rs");
}
