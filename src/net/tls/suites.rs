//! Weak and old TLS cipher suites, by their protocol numbers.

/// Yields the suites with RC4, DES, 3DES, export-grade keys, no encryption or no authentication.
pub fn weak() -> impl Iterator<Item = u16> {
    WEAK.iter().flat_map(|(_, suites)| suites.iter().copied())
}

/// Yields the suites that TLS 1.1 and older can use, with the weak ones last.
pub fn old() -> impl Iterator<Item = u16> {
    CBC.into_iter().chain(weak())
}

/// Returns what makes `suite` weak, or `None` if it is not a weak one.
pub fn weakness(suite: u16) -> Option<&'static str> {
    WEAK.iter()
        .find(|(_, suites)| suites.contains(&suite))
        .map(|(weakness, _)| *weakness)
}

const WEAK: &[(&str, &[u16])] = &[
    (
        "no encryption",
        &[0x01, 0x02, 0x3b, 0xc001, 0xc006, 0xc00b, 0xc010, 0xc015],
    ),
    (
        "export-grade keys",
        &[
            0x03, 0x06, 0x08, 0x0b, 0x0e, 0x11, 0x14, 0x17, 0x19, 0x62, 0x63, 0x64, 0x65,
        ],
    ),
    (
        "no authentication",
        &[
            0x18, 0x1a, 0x1b, 0x34, 0x3a, 0x46, 0x6c, 0x6d, 0x89, 0xa6, 0xa7, 0xc016, 0xc017,
            0xc018, 0xc019,
        ],
    ),
    ("DES", &[0x09, 0x0c, 0x0f, 0x12, 0x15]),
    ("RC4", &[0x04, 0x05, 0x66, 0xc002, 0xc007, 0xc00c, 0xc011]),
    (
        "3DES",
        &[0x0a, 0x0d, 0x10, 0x13, 0x16, 0xc003, 0xc008, 0xc00d, 0xc012],
    ),
];

/// The CBC suites with AES, Camellia or SEED, and SHA-1.
const CBC: [u16; 20] = [
    0xc009, 0xc00a, 0xc013, 0xc014, 0xc004, 0xc005, 0xc00e, 0xc00f, 0x2f, 0x35, 0x33, 0x39, 0x32,
    0x38, 0x41, 0x84, 0x45, 0x88, 0x96, 0x9a,
];
