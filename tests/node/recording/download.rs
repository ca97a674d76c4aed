//! Recordings over HTTP.

use super::*;

#[test]
fn recordings_are_listed_and_served_in_ranges_and_nothing_else_is() {
    let node = Node::start("");
    assert_eq!(node.get("/api/recordings"), (200, "[]".into()));
    let folder = node.path("state/recordings");
    fs::create_dir_all(&folder).unwrap();
    let [old, new, link] = [9, 10, 11].map(|number| format!("{number:06}-20270101T000000Z.mcap"));
    let text: String = (0..50_000).map(|number| format!("{number:07},")).collect();
    for name in [&old, &new, "notes.txt"] {
        fs::write(folder.join(name), &text).unwrap();
    }
    std::os::unix::fs::symlink(node.path("node.toml"), folder.join(&link)).unwrap();

    let listed: Vec<Value> = serde_json::from_str(&node.get("/api/recordings").1).unwrap();
    let names: Vec<_> = listed.iter().map(|file| &file["name"]).collect();
    assert_eq!(names, [&json!(new), &json!(old)]);
    assert!(listed[0]["size"] == text.len() && listed[0]["modified"].is_u64());
    assert!(node.get(&format!("/api/recordings/{new}")) == (200, text.clone()));
    for (range, status, body) in [
        ("bytes=8-100007", 206, &text[8..100_008]),
        ("bytes=399992-", 206, "0049999,"),
        ("bytes=-3", 206, "99,"),
        ("bytes=400000-", 416, ""),
    ] {
        let request = ureq::get(format!("{}/api/recordings/{new}", node.url));
        let request = request.header("Range", range).config();
        let request = request.http_status_as_error(false).proxy(None).build();
        let mut response = request.call().unwrap();
        assert_eq!(response.status(), status);
        assert!(response.body_mut().read_to_string().unwrap() == body);
    }
    for name in [
        &link,
        "notes.txt",
        "..%2F..%2Fnode.toml",
        "../../node.toml",
        "%00",
    ] {
        assert_eq!(node.get(&format!("/api/recordings/{name}")).0, 404);
    }
}
