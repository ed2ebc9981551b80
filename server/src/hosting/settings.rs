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

/// The settings that are changed with `session/set_config_option`.
pub(super) fn options(answer: &Value) -> Vec<Setting> {
    let options = answer["configOptions"].as_array().into_iter().flatten().filter(|option| option["type"] == "select");
    let setting = |option: &Value| Setting {
        id: text(&option["id"]),
        name: text(&option["name"]),
        value: text(&option["currentValue"]),
        choices: choices(&option["options"], "value"),
    };
    options.map(setting).collect()
}

/// Every setting in the answer that opened a session.
pub(super) fn offered(answer: &Value) -> Vec<Setting> {
    let mut settings = options(answer);
    for (id, name) in [(MODE, "Mode"), (MODEL, "Model")] {
        let state = &answer[format!("{id}s")];
        let choices = choices(&state[format!("available{name}s")], if id == MODE { "id" } else { "modelId" });
        if !choices.is_empty() && !settings.iter().any(|setting| setting.id == id) {
            let value = text(&state[format!("current{name}Id")]);
            settings.push(Setting { id: id.into(), name: name.into(), value, choices });
        }
    }
    settings
}

pub(super) fn merge(settings: &mut Vec<Setting>, news: Vec<Setting>) {
    for new in news {
        match settings.iter_mut().find(|setting| setting.id == new.id) {
            Some(setting) => *setting = new,
            None => settings.push(new),
        }
    }
}

pub(super) fn assign(settings: &mut [Setting], id: &str, value: &str) {
    settings.iter_mut().filter(|setting| setting.id == id).for_each(|setting| setting.value = one_line(value, 300));
}

/// Takes note of a change that the agent made by itself.
pub(super) fn follow(settings: &mut Vec<Setting>, update: &SessionUpdate) {
    match update {
        SessionUpdate::CurrentModeUpdate(mode) => assign(settings, MODE, &mode.current_mode_id.0),
        SessionUpdate::ConfigOptionUpdate(update) => merge(settings, options(&json!(update))),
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

/// The method and parameters that make a change. `options` are the ids from [`options`].
pub(super) fn request(session: &str, options: &[String], change: &SettingChange) -> (&'static str, Value) {
    let SettingChange { id, value } = change;
    match id.as_str() {
        MODE if !options.contains(id) => ("session/set_mode", json!({ "sessionId": session, "modeId": value })),
        MODEL if !options.contains(id) => ("session/set_model", json!({ "sessionId": session, "modelId": value })),
        _ => ("session/set_config_option", json!({ "sessionId": session, "configId": id, "value": value })),
    }
}
