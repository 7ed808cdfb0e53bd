//! Rewrites the content of a version 1 file as version 2 has it. Tensors are named in the content, so they move with it.

use serde_json::{Value, json};

/// Every model within `content`, which may be a classifier's.
pub(super) fn from_first(content: &mut Value) {
    let width = content
        .pointer("/medium/shape")
        .and_then(Value::as_array)
        .map(|shape| shape.iter().filter_map(Value::as_u64).fold(1, u64::saturating_mul));
    if let Some((whole, width)) = content.pointer_mut("/body/whole").zip(width) {
        migrate_whole(whole, width);
        return;
    }
    match content {
        Value::Array(items) => items.iter_mut().for_each(from_first),
        Value::Object(fields) => fields.values_mut().for_each(from_first),
        _ => {}
    }
}

/// What is not as expected is left for the reader to refuse.
fn migrate_whole(whole: &mut Value, width: u64) -> Option<()> {
    const MOST_CHANNELS: u64 = 128;
    // A class's model held no frames out, and is scored with no sensors so that all classes' evidence is alike.
    let is_class = whole.get("normal")?.is_null() && whole.pointer("/process/motion/successors").is_some();
    let has_sensors = whole.pointer("/basis/axes/channels").is_some() && width <= MOST_CHANNELS && !is_class;
    let process = whole.get_mut("process")?.as_object_mut()?;
    let mut prior = process.remove("motion")?;
    if let Some(chain) = prior.get("chain") {
        let (kind, dynamics) = chain.get("chain")?.as_object()?.iter().next()?;
        prior = json!({ kind: { "prior": dynamics, "anywhere": chain.get("anywhere")? } });
    }
    let update = process
        .remove("unscented")
        .filter(|own| !own.is_null())
        .map_or(json!("charts"), |own| json!({ "unscented": own }));
    let sensors = vec![json!({}); if has_sensors { width as usize } else { 0 }];
    process.extend(
        [("prior", prior), ("update", update), ("sensors", sensors.into()), ("inputs", Value::Null)]
            .map(|(key, value)| (key.into(), value)),
    );
    Some(())
}
