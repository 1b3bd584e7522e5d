//! These tests check what the HTML pages say. They build small histories, have the real checker
//! judge them, and search the resulting page's text.

mod comparison;
mod history_builder;
mod logs;
mod run;
mod size;

/// This text would run as a script, or break out of an attribute, if a page did not escape it.
const MARKUP: &str = r#"</script><img src=x onerror='alert(1)'>"&"#;

/// Returns what a reader sees of `html`, with single spaces in place of tags.
fn text_of(html: &str) -> String {
    let body = html.split_once("<body>").map_or(html, |(_, body)| body);
    let outside = |html: &str, tag: &str| -> String {
        let open = format!("<{tag}>");
        let close = format!("</{tag}>");
        html.split(&close).filter_map(|piece| piece.split(&open).next()).collect()
    };
    let body = outside(&outside(body, "script"), "style");
    let words: Vec<_> = body
        .split('<')
        .flat_map(|piece| piece.split_once('>').map_or(piece, |(_, text)| text).split_whitespace())
        .collect();
    [("&#60;", "<"), ("&#62;", ">"), ("&#34;", "\""), ("&#39;", "'"), ("&#38;", "&")]
        .iter()
        .fold(words.join(" "), |text, (entity, character)| text.replace(entity, character))
}

#[track_caller]
fn assert_says(html: &str, sentences: &[&str]) {
    let text = text_of(html);
    for sentence in sentences {
        assert!(text.contains(sentence), "the page does not say {sentence:?}:\n{text}");
    }
}

/// Asserts that the page has only its own scripts, shows [`MARKUP`] as text, and loads nothing.
#[track_caller]
fn assert_inert(html: &str) {
    assert_says(html, &[MARKUP]);
    let own_scripts = 1 + usize::from(html.contains(r#"<section id="logs""#));
    assert_eq!(html.matches("</script>").count(), own_scripts);
    for live in ["<img", "onerror='", "'>\"", "http:", "https:", "url(", "@import"] {
        assert!(!html.contains(live), "the page holds {live}");
    }
}
