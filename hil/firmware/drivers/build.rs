fn main() {
    for argument in ["--nmagic", "-Tlink.x", "-Tdefmt.x"] {
        println!("cargo:rustc-link-arg-bins={argument}");
    }
    // The chosen feature is a family, and becomes a bare condition such as `#[cfg(f4)]`.
    println!("cargo:rustc-check-cfg=cfg(c0, f0, f1, f3, f4, f7, g0, g4, h5, h7, l0, l4, u5, wb, wl)");
    for (name, _) in std::env::vars() {
        if let Some(family) = name.strip_prefix("CARGO_FEATURE_") {
            println!("cargo:rustc-cfg={}", family.to_lowercase());
        }
    }
}
