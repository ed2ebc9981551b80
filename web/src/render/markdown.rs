//! Markdown from people and models, as HTML that can run nothing and load nothing.

use std::fmt::Write;

use pulldown_cmark::{Alignment, CodeBlockKind, Event, Options, Parser, Tag, TagEnd, html};

use super::{escaped, highlight};

fn is_safe(address: &str) -> bool {
    let scheme = address.split_once(':').map(|(scheme, _)| scheme.to_ascii_lowercase());
    matches!(scheme.as_deref(), Some("http" | "https" | "mailto"))
}

fn raw<'a>(html: impl Into<String>) -> Event<'a> {
    Event::InlineHtml(html.into().into())
}

pub fn render(text: &str) -> String {
    let options = Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS;
    let (mut code, mut closers) = (None::<(String, String)>, Vec::new());
    let events = Parser::new_ext(text, options).filter_map(|event| {
        Some(match event {
            Event::Start(Tag::CodeBlock(kind)) => {
                let language =
                    if let CodeBlockKind::Fenced(info) = &kind { info.split([' ', ',']).next() } else { None };
                code = Some((language.unwrap_or_default().to_owned(), String::new()));
                return None;
            }
            Event::Text(piece) if code.is_some() => {
                code.as_mut()?.1.push_str(&piece);
                return None;
            }
            Event::End(TagEnd::CodeBlock) => {
                let (language, source) = code.take()?;
                raw(format!("<pre><code>{}</code></pre>", highlight::render(source.trim_end(), &language)))
            }
            Event::Html(markup) | Event::InlineHtml(markup) => Event::Text(markup),
            Event::Start(Tag::HtmlBlock) => raw(r#"<p class="verbatim">"#),
            Event::End(TagEnd::HtmlBlock) => raw("</p>"),
            // An image becomes a link to itself: loading it would tell its host what is being read.
            Event::Start(ref tag @ (Tag::Link { ref dest_url, .. } | Tag::Image { ref dest_url, .. })) => {
                let (address, is_link) = (escaped(dest_url), is_safe(dest_url) && closers.is_empty());
                let mut opener = if is_link {
                    format!(r#"<a href="{address}" rel="noopener noreferrer" target="_blank">"#)
                } else {
                    format!(r#"<span class="unlinked" title="{address}">"#)
                };
                if matches!(tag, Tag::Image { .. }) {
                    let _ = write!(opener, "[image] ");
                }
                closers.push(if is_link { "</a>" } else { "</span>" });
                raw(opener)
            }
            Event::End(TagEnd::Link | TagEnd::Image) => raw(closers.pop()?),
            // A reply's headings are not the page's.
            Event::Start(Tag::Heading { level, .. }) => raw(format!(r#"<p class="heading {level}">"#)),
            Event::End(TagEnd::Heading(_)) => raw("</p>"),
            // Alignment would be an inline style, which the page's policy refuses.
            Event::Start(Tag::Table(columns)) => Event::Start(Tag::Table(vec![Alignment::None; columns.len()])),
            Event::TaskListMarker(is_done) => Event::Text(if is_done { "☑ " } else { "☐ " }.into()),
            Event::SoftBreak => Event::HardBreak,
            other => other,
        })
    });
    let mut out = String::from(r#"<div class="prose">"#);
    html::push_html(&mut out, events);
    out + "</div>"
}

#[cfg(test)]
mod tests {
    use super::render;

    #[test]
    fn markup_scripts_and_images_stay_text() {
        let html = render(
            "<script>x</script>\n\na <img src=x> [b](JavaScript:x) [c](//h/x) ![d](https://h/i.png)\n\n|e|\n|-:|\n|f|\n\n```\"><i>\n<b>\n```",
        );
        for forbidden in ["<script", "<img", "href=\"Java", "href=\"//", "style=", "<i>", "<b>"] {
            assert!(!html.contains(forbidden), "{forbidden} in {html}");
        }
        assert!(html.contains(r#"<a href="https://h/i.png""#) && html.contains("&lt;script&gt;"), "{html}");
    }
}
