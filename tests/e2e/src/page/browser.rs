//! Headless Chromium, driven over WebDriver, and the little HTTP that this takes.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::os::unix::fs::MetadataExt;
use std::process::Command;

use alluvia_test_servers::ChildServer;
use serde_json::{Value, json};

use crate::harness::wait_until;

/// WebDriver's refusals of an element that has just been replaced, hidden or moved.
const REDRAWN: [&str; 3] =
    ["stale element reference", "element not interactable", "element click intercepted"];

/// Sends a request such as `GET /`, and gives the status and the body.
pub(super) fn http(port: u16, request: &str, headers: &[&str], body: &str) -> (u16, String) {
    let mut stream = TcpStream::connect(("127.0.0.1", port)).unwrap();
    let has_host = headers.iter().any(|header| header.starts_with("Host:"));
    let host = if has_host { String::new() } else { format!("Host: 127.0.0.1:{port}\r\n") };
    let headers: String = headers.iter().map(|header| format!("{header}\r\n")).collect();
    let length = body.len();
    let text =
        format!("{request} HTTP/1.1\r\n{host}{headers}Content-Length: {length}\r\n\r\n{body}");
    stream.write_all(text.as_bytes()).unwrap();
    let mut reader = BufReader::new(stream);
    let lines = reader.by_ref().lines().map(|line| line.unwrap().to_lowercase());
    let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    let length = head.iter().find_map(|line| line.strip_prefix("content-length:")).unwrap();
    let mut body = String::new();
    reader.take(length.trim().parse().unwrap()).read_to_string(&mut body).unwrap();
    (head[0].split(' ').nth(1).unwrap().parse().unwrap(), body)
}

pub(super) struct Browser {
    driver: ChildServer,
    session: String,
}

impl Browser {
    pub(super) fn open(url: &str) -> Self {
        let driver = ChildServer::start(|_, [port]| {
            let mut command = Command::new("chromedriver");
            command.arg(format!("--port={port}"));
            command
        });
        let flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-sync \
            --disable-background-networking --disable-component-update --disable-dev-shm-usage \
            --window-size=1280,900";
        let mut flags: Vec<_> = flags.split_whitespace().collect();
        flags.push("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1");
        // Chromium's sandbox refuses to run as root.
        flags.extend((driver.folder().metadata().unwrap().uid() == 0).then_some("--no-sandbox"));
        let wanted =
            json!({"capabilities": {"alwaysMatch": {"goog:chromeOptions": {"args": flags}}}});
        let mut browser = Self { driver, session: String::new() };
        browser.session = format!("/{}", browser.send("", &wanted)["sessionId"].as_str().unwrap());
        browser.send("/url", &json!({"url": url}));
        browser
    }

    #[track_caller]
    fn send(&self, path: &str, body: &Value) -> Value {
        let request = format!("POST /session{}{path}", self.session);
        let (status, reply) = http(self.driver.port(), &request, &[], &body.to_string());
        assert_eq!(status, 200, "{request} {body}: {reply}");
        serde_json::from_str::<Value>(&reply).unwrap()["value"].take()
    }

    pub(super) fn evaluate(&self, expression: &str) -> Value {
        self.send("/execute/sync", &json!({"script": format!("return {expression}"), "args": []}))
    }

    /// Waits until an element shows this text.
    #[track_caller]
    pub(super) fn sees(&self, selector: &str, text: &str) {
        let shown = format!("document.querySelector({})?.innerText ?? ''", json!(selector));
        wait_until(&format!("{selector} shows {text}"), || {
            self.evaluate(&shown).as_str().unwrap().contains(text)
        });
    }

    /// Waits until no such element shows this text.
    #[track_caller]
    pub(super) fn loses(&self, selector: &str, text: &str) {
        let shown = format!("document.querySelector({})?.innerText ?? ''", json!(selector));
        self.until(&format!("!({shown}).includes({})", json!(text)));
    }

    #[track_caller]
    pub(super) fn until(&self, condition: &str) {
        wait_until(condition, || self.evaluate(&format!("Boolean({condition})")) == true);
    }

    /// Waits until the statuses have been read, while no run is going. What is shown earlier comes from recent runs.
    pub(super) fn settled(self) -> Self {
        self.until("summary.innerText !== '' && progress.innerText === ''");
        self
    }

    /// Waits until the boxes that are drawn are those of these models, with spaces between them.
    #[track_caller]
    pub(super) fn has_boxes(&self, models: &str) {
        let drawn = "[...document.querySelectorAll('.box')].map((it) => it.dataset.model)";
        self.until(&format!("{drawn}.sort().join(' ') === '{models}'"));
    }

    /// Opens an address in a new tab, and gives the tab that it leaves.
    pub(super) fn open_tab(&self, url: &str) -> Value {
        let left = self.switch_to(&self.send("/window/new", &json!({"type": "tab"}))["handle"]);
        self.send("/url", &json!({"url": url}));
        left
    }

    /// Goes to a tab, and gives the one that it leaves.
    pub(super) fn switch_to(&self, tab: &Value) -> Value {
        let request = format!("GET /session{}/window", self.session);
        let (_, left) = http(self.driver.port(), &request, &[], "");
        self.send("/window", &json!({"handle": tab}));
        serde_json::from_str::<Value>(&left).unwrap()["value"].take()
    }

    pub(super) fn set_width(&self, pixels: u32) {
        let screen =
            json!({"width": pixels, "height": 900, "deviceScaleFactor": 1, "mobile": false});
        let command = json!({"cmd": "Emulation.setDeviceMetricsOverride", "params": screen});
        self.send("/goog/cdp/execute", &command);
    }

    pub(super) fn set_offline(&self, offline: bool) {
        let network = json!({"offline": offline, "latency": 0, "throughput": 1 << 30});
        self.send("/chromium/network_conditions", &json!({"network_conditions": network}));
    }

    /// Presses a key on whatever has the focus.
    pub(super) fn press(&self, key: char) {
        let strokes = ["keyDown", "keyUp"].map(|stroke| json!({"type": stroke, "value": key}));
        self.send(
            "/actions",
            &json!({"actions": [{"type": "key", "id": "keys", "actions": strokes}]}),
        );
    }

    /// Acts on the first element that matches, once there is one. The page may draw it anew
    /// between the search and the action, which is then refused and tried again.
    #[track_caller]
    fn act(&self, xpath: &str, action: &str, body: &Value) {
        let query = json!({"using": "xpath", "value": xpath});
        wait_until(&format!("{xpath} takes a {action}"), || {
            let found = self.send("/elements", &query);
            let Some(id) = found[0].as_object().and_then(|it| it.values().next()?.as_str()) else {
                return false;
            };
            let request = format!("POST /session{}/element/{id}/{action}", self.session);
            let (status, reply) = http(self.driver.port(), &request, &[], &body.to_string());
            assert!(
                status == 200 || REDRAWN.iter().any(|why| reply.contains(why)),
                "{xpath}: {reply}"
            );
            status == 200
        });
    }

    /// Clicks the button that has this text, once it is enabled.
    #[track_caller]
    pub(super) fn click(&self, text: &str) {
        self.act(&format!("//button[not(@disabled)][.//text()='{text}']"), "click", &json!({}));
    }

    /// Types into the field with this label.
    #[track_caller]
    pub(super) fn fill(&self, label: &str, text: &str) {
        self.act(&format!("//*[@aria-label='{label}']"), "value", &json!({"text": text}));
    }
}
