//! The choices that an agent offers. ACP has three ways to offer them, and agents use all three.

use agent_client_protocol::v1::schema::SessionUpdate;
use kcap_api::{
    hosting::{Choice, Setting, SettingChange},
    text::one_line,
};
use serde_json::{Value, json};

use crate::{ApiError, Result};

pub(super) const MODE: &str = "mode";
pub(super) const MODEL: &str = "model";

fn text(value: &Value) -> String {
    one_line(value.as_str().unwrap_or_default(), 300)
}

fn choices(list: &Value, id: &str) -> Vec<Choice> {
    let choice = |item: &Value| match item.get("options") {
        Some(group) => choices(group, id),
        None => vec![Choice { value: text(&item[id]), name: text(&item["name"]) }],
    };
    list.as_array().into_iter().flatten().flat_map(choice).collect()
}

/// Takes in the config options of an answer or an update, which has all of them or none.
pub(super) fn take_options(settings: &mut Vec<Setting>, answer: &Value) {
    let Some(options) = answer["configOptions"].as_array() else { return };
    settings.retain(|setting| setting.option_id.is_none());
    for option in options.iter().filter(|option| option["type"] == "select") {
        let (own, category) = (text(&option["id"]), text(&option["category"]));
        let is_taken = options.iter().any(|other| other["id"] == category)
            || settings.iter().any(|setting| setting.id == category && setting.option_id.is_some());
        let id = if [MODE, MODEL].contains(&&*category) && !is_taken { category } else { own.clone() };
        settings.retain(|setting| setting.id != id);
        let (name, value) = (text(&option["name"]), text(&option["currentValue"]));
        settings.push(Setting { id, option_id: Some(own), name, value, choices: choices(&option["options"], "value") });
    }
}

/// Every setting in the answer that opened a session.
pub(super) fn offered(answer: &Value) -> Vec<Setting> {
    let mut settings = Vec::new();
    for (id, name) in [(MODE, "Mode"), (MODEL, "Model")] {
        let state = &answer[format!("{id}s")];
        let choices = choices(&state[format!("available{name}s")], if id == MODE { "id" } else { "modelId" });
        if !choices.is_empty() {
            let value = text(&state[format!("current{name}Id")]);
            settings.push(Setting { id: id.into(), option_id: None, name: name.into(), value, choices });
        }
    }
    take_options(&mut settings, answer);
    settings
}

pub(super) fn assign(settings: &mut [Setting], id: &str, value: &str) {
    settings.iter_mut().filter(|setting| setting.id == id).for_each(|setting| setting.value = one_line(value, 300));
}

/// Takes note of a change that the agent made by itself.
pub(super) fn follow(settings: &mut Vec<Setting>, update: &SessionUpdate) {
    match update {
        SessionUpdate::CurrentModeUpdate(mode) => assign(settings, MODE, &mode.current_mode_id.0),
        SessionUpdate::ConfigOptionUpdate(update) => take_options(settings, &json!(update)),
        _ => {}
    }
}

/// The change with the agent's own value for it. People may give a choice's name.
pub(super) fn checked(settings: &[Setting], id: &str, typed: &str) -> Result<SettingChange> {
    let listed = |items: Vec<&str>| if items.is_empty() { "none".into() } else { one_line(&items.join(", "), 600) };
    let Some(setting) = settings.iter().find(|setting| setting.id == id) else {
        let offered = listed(settings.iter().map(|setting| &*setting.id).collect());
        return Err(ApiError::bad_request(format!("the agent has no setting {}; it has {offered}", one_line(id, 60))));
    };
    let named = || setting.choices.iter().find(|choice| choice.name.eq_ignore_ascii_case(typed));
    let Some(choice) = setting.choices.iter().find(|choice| choice.value == typed).or_else(named) else {
        let offered = listed(setting.choices.iter().map(|choice| &*choice.value).collect());
        return Err(ApiError::bad_request(format!("the agent has no {id} {}; it has {offered}", one_line(typed, 60))));
    };
    Ok(SettingChange { id: id.into(), value: choice.value.clone() })
}

/// The method and parameters that make a change.
pub(super) fn request(session: &str, settings: &[Setting], change: &SettingChange) -> (&'static str, Value) {
    let SettingChange { id, value } = change;
    match settings.iter().find(|setting| setting.id == *id).and_then(|setting| setting.option_id.as_ref()) {
        Some(id) => ("session/set_config_option", json!({ "sessionId": session, "configId": id, "value": value })),
        None if id == MODE => ("session/set_mode", json!({ "sessionId": session, "modeId": value })),
        None => ("session/set_model", json!({ "sessionId": session, "modelId": value })),
    }
}
