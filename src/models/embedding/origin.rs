//! The model that an ONNX export was made from. An export often leaves that model's settings behind.

use serde_json::Value as Json;

use crate::{Repository, Result};

pub(super) enum Origin {
    Found(Box<Repository>),
    /// It has this name, but is not in the cache, and the hub cannot be asked.
    OutOfReach(String),
    Unknown,
}

/// The first that is a sentence encoder, of those that the export's `config.json` and its model card name.
pub(super) fn find(export: &mut Repository, config: &Json) -> Result<Origin> {
    if !export.has_other_models() {
        return Ok(Origin::Unknown);
    }
    let configured = encoder(export, config["_name_or_path"].as_str())?;
    if matches!(configured, Origin::Found(_)) {
        return Ok(configured);
    }
    let card = export.card()?;
    Ok(match encoder(export, base_model(&card))? {
        Origin::Unknown => configured,
        carded => carded,
    })
}

fn encoder(export: &mut Repository, name: Option<&str>) -> Result<Origin> {
    // Without an owner, it is most likely a folder on the exporter's machine.
    let name =
        name.filter(|name| name.split_once('/').is_some_and(|(owner, model)| !owner.is_empty() && !model.is_empty()));
    let Some((name, mut other)) = name.and_then(|name| Some((name, export.other_model(name)?))) else {
        return Ok(Origin::Unknown);
    };
    if other.optional_file("modules.json")?.is_some() || other.optional_file("1_Pooling/config.json")?.is_some() {
        return Ok(Origin::Found(Box::new(other)));
    }
    Ok(if other.has_assumed() { Origin::OutOfReach(name.to_owned()) } else { Origin::Unknown })
}

/// From the card's YAML header, where it is a name or a list. A list of several is a merge, which has no one origin.
fn base_model(card: &str) -> Option<&str> {
    let mut header = card.trim_start().strip_prefix("---")?.lines().skip(1).take_while(|line| line.trim_end() != "---");
    let own = header.find_map(|line| line.strip_prefix("base_model:"))?;
    let listed = header.map_while(|line| line.trim_start().strip_prefix("- "));
    let names =
        [own].into_iter().chain(listed).flat_map(|line| line.split('#').take(1)).flat_map(|line| line.split(','));
    let mut names = names.map(|name| name.trim_matches([' ', '[', ']', '"', '\''])).filter(|name| !name.is_empty());
    names.next().filter(|_| names.next().is_none())
}

#[test]
fn a_card_names_its_base_model_in_any_of_yamls_ways() {
    for header in ["base_model: a/b", "base_model: 'a/b' # c", "base_model:\r\n- a/b", "base_model: [\"a/b\"]"] {
        assert_eq!(base_model(&format!("---\nlicense: mit\n{header}\ntags:\n- c/d\n---\n")), Some("a/b"), "{header}");
    }
    assert_eq!(base_model("---\nbase_model:\n  - a/b\n  - c/d\n---\n"), None);
    assert_eq!(base_model("---\nlicense: mit\n---\nbase_model: a/b"), None);
}
