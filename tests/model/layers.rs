//! Imports run one way, as the table in the architecture page says.

use std::collections::HashMap;
use std::path::Path;

#[test]
fn each_module_imports_only_from_its_own_row_of_the_table_and_those_above() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let page = std::fs::read_to_string(root.join("docs/architecture.md")).unwrap();
    let rows =
        page.lines().filter(|line| line.starts_with("| `")).map(|line| line.split('|').nth(1).unwrap());
    let layer: HashMap<&str, usize> = rows
        .enumerate()
        .flat_map(|(row, cell)| cell.split('`').skip(1).step_by(2).map(move |name| (name, row)))
        .collect();
    let mut imports = 0;
    for path in glob::glob(&format!("{}/src/**/*.rs", glob::Pattern::escape(root.to_str().unwrap())))
        .unwrap()
        .map(Result::unwrap)
    {
        let inside = path.strip_prefix(root.join("src")).unwrap().with_extension("");
        let module = inside.iter().next().unwrap().to_str().unwrap();
        let text = std::fs::read_to_string(&path).unwrap();
        // Unit tests and doc links may reach anywhere.
        let code = text
            .split("#[cfg(test)]\nmod tests {")
            .next()
            .unwrap()
            .lines()
            .filter(|line| !line.trim().starts_with("//"));
        for used in
            code.flat_map(|line| line.split("crate::").skip(1)).filter(|_| !["lib", "main"].contains(&module))
        {
            if let Some(row) =
                layer.get(used.split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap())
            {
                assert!(*row <= layer[module], "{} imports {used}", path.display());
                imports += 1;
            }
        }
    }
    assert!(imports > 100);
}
