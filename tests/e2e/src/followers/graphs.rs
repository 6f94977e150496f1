//! Makes random graphs of models. Every table has the integers `id`, `a`, `b` and `v`, so that any can read any other.

use fastrand::Rng;

pub(super) const SOURCES: usize = 3;

pub(super) struct Node {
    pub name: String,
    /// Its query, in which `<0>` stands for the first of its `inputs`, and so on.
    sql: String,
    inputs: Vec<usize>,
    pub kind: Kind,
    /// Whether no `id` occurs twice, so that it can be looked up.
    is_unique: bool,
}

#[derive(Clone, PartialEq)]
pub(super) enum Kind {
    /// A copy of a source's table, with the YAML that keeps it exact. A mirrored table has none.
    Copy(Option<&'static str>),
    View,
    /// A follower whose inputs are all mapped, with its `follow`.
    Mapped(String),
    /// A follower that a change may rebuild.
    Unmapped(String),
}

pub(super) struct Graph {
    pub nodes: Vec<Node>,
}

impl Graph {
    /// Its tables' names begin with `prefix`. Those of its sources are `PREFIX_source_0` and so on.
    pub(super) fn new(prefix: &str, rng: &mut Rng) -> Self {
        let mut graph = Self { nodes: Vec::new() };
        for at in 0..SOURCES {
            let yaml = [
                Some("incremental: true\noutput: {unique_key: id, hard_deletes: delete}"),
                Some(
                    "incremental: true\noutput: {unique_key: id, hard_deletes: delete, incremental_strategy: delete+insert}",
                ),
                Some("materialize: true"),
                None,
            ][rng.usize(..4)];
            let source = format!("{prefix}_source_{at}");
            let name = if yaml.is_some() {
                format!("{prefix}_{at}")
            } else {
                format!("{prefix}_mirror_{at}.{source}")
            };
            graph.nodes.push(Node {
                name,
                sql: format!("SELECT * FROM {source}"),
                inputs: Vec::new(),
                kind: Kind::Copy(yaml),
                is_unique: true,
            });
        }
        for at in SOURCES..SOURCES + rng.usize(3..7) {
            let node = graph.node(format!("{prefix}_{at}"), rng);
            graph.nodes.push(node);
        }
        graph
    }

    fn node(&self, name: String, rng: &mut Rng) -> Node {
        // Later nodes are preferred, which makes chains.
        let first = rng.usize(..self.nodes.len()).max(rng.usize(..self.nodes.len()));
        let others: Vec<_> = (0..self.nodes.len()).filter(|at| *at != first).collect();
        let mut second = rng.choice(others.iter().copied()).unwrap();
        let key = ["a", "b", "a, b"][rng.usize(..3)];
        let by = |key: &str, inputs: &[&str]| {
            let inputs = inputs
                .iter()
                .enumerate()
                .map(|(at, expression)| format!("\"[{at}]\": {expression}"));
            format!("{{key: [{key}], inputs: {{{}}}}}", Vec::from_iter(inputs).join(", "))
        };
        let sum = "CAST(sum(v) AS bigint)";
        let totals = |input: &str| {
            format!(
                "(SELECT min(id) AS id, a, count(DISTINCT b) AS b, {sum} AS v FROM {input} GROUP BY a)"
            )
        };
        let mut is_unique = false;
        let (sql, kind) = match rng.u8(..12) {
            0 | 1 => {
                is_unique = self.nodes[first].is_unique;
                let views = [
                    "SELECT id, b AS a, a AS b, v FROM <0> WHERE v % 5 <> 0",
                    "WITH s AS (SELECT * FROM <0>) SELECT id, (a + b) % 7 AS a, b, v + 1 AS v FROM s",
                ];
                (views[rng.usize(..2)].to_owned(), Kind::View)
            }
            2 | 3 => {
                is_unique = self.nodes[first].is_unique;
                let [a, b] = [("a", "max(a)"), ("b", "count(DISTINCT b)")]
                    .map(|(own, other)| if key.contains(own) { own } else { other });
                let having = ["", " HAVING count(*) <> 2"][rng.usize(..2)];
                let sql = format!(
                    "SELECT min(id) AS id, {a} AS a, {b} AS b, {sum} AS v FROM <0> GROUP BY {key}{having}"
                );
                (sql, Kind::Mapped(by(key, &[&format!("[{key}]")])))
            }
            4 => {
                is_unique = self.nodes[first].is_unique;
                let sql = format!(
                    "SELECT id, a, b, CAST(sum(v) OVER (PARTITION BY {key} ORDER BY id) AS bigint) AS v FROM <0>"
                );
                (sql, Kind::Mapped(by(key, &[&format!("[{key}]")])))
            }
            5 => {
                let sql = format!(
                    "SELECT min(id) AS id, v % 6 AS a, min(b) AS b, {sum} AS v FROM <0> GROUP BY v % 6"
                );
                (sql, Kind::Mapped(by("a", &["v % 6"])))
            }
            6 => {
                let sql = "SELECT x.id, x.a, x.b, x.v + count(y.id) AS v FROM <0> x LEFT JOIN <1> AS y ON y.b = x.a GROUP BY x.id, x.a, x.b, x.v";
                (sql.to_owned(), Kind::Mapped(by("a", &["a", "b"])))
            }
            7 => {
                let columns = "coalesce(x.id, y.id) AS id, coalesce(x.a, y.a) AS a, y.b, coalesce(x.v, 0) - coalesce(y.v, 0) AS v";
                (
                    format!(
                        "SELECT {columns} FROM {} x FULL JOIN {} y ON x.a = y.a",
                        totals("<0>"),
                        totals("<1>")
                    ),
                    Kind::Mapped(by("a", &["a", "a"])),
                )
            }
            8 | 9 => {
                second = rng
                    .choice(Vec::from_iter(
                        others.into_iter().filter(|at| self.nodes[*at].is_unique),
                    ))
                    .unwrap();
                let [open, close] = [["", ""], ["coalesce(", ", -1)"]][rng.usize(..2)];
                let sql = format!(
                    "SELECT min(x.id) AS id, {open}y.a{close} AS a, max(x.b) AS b, CAST(sum(x.v) AS bigint) AS v FROM <0> x LEFT JOIN <1> y ON y.id = x.a GROUP BY 2"
                );
                let (own, value) = (
                    self.nodes[first].name.rsplit('.').next().unwrap(),
                    ["y.a", "max(y.a)"][rng.usize(..2)],
                );

                let lookup =
                    format!("'{open}(SELECT {value} FROM <1> y WHERE id = {own}.a){close}'");
                (sql, Kind::Mapped(by("a", &[&lookup, &format!("'{open}a{close}'")])))
            }
            10 => (
                "SELECT id, a, b, v + (SELECT count(*) FROM <1>) AS v FROM <0>".to_owned(),
                Kind::Unmapped(by("a", &["a"])),
            ),
            _ => (
                "SELECT * FROM <0> UNION ALL SELECT * FROM <1>".to_owned(),
                if rng.bool() {
                    Kind::Unmapped("true".to_owned())
                } else {
                    Kind::Mapped(by("b", &["b", "b"]))
                },
            ),
        };
        Node { name, sql, inputs: vec![first, second], kind, is_unique }
    }

    fn filled(&self, node: &Node, text: &str, name: impl Fn(&Node) -> String) -> String {
        let put = |text: String, (at, input): (usize, &usize)| {
            let input = &self.nodes[*input];
            text.replace(&format!("<{at}>"), &name(input)).replace(&format!("[{at}]"), &input.name)
        };
        node.inputs.iter().enumerate().fold(text.to_owned(), put)
    }

    /// The name and the text of a node's file.
    pub(super) fn file(&self, node: &Node, connector: &str) -> (String, String) {
        let keys = match &node.kind {
            Kind::Copy(None) => {
                let (mirror, table) = node.name.split_once('.').unwrap();
                return (
                    mirror.to_owned(),
                    format!("mirror: {{connector: {connector}, tables: [{table}]}}"),
                );
            }
            Kind::Copy(Some(yaml)) => (*yaml).to_owned(),
            Kind::View => String::new(),
            Kind::Mapped(follow) | Kind::Unmapped(follow) => format!("follow: {follow}"),
        };
        let text = format!("{keys}\nsql: |\n  {}\n", node.sql);
        (
            node.name.clone(),
            self.filled(node, &text, |input| format!("{{{{ ref \"{}\" }}}}", input.name)),
        )
    }

    /// Statements that compute each node's rows from the sources alone, and a query that names the tables which differ from those.
    pub(super) fn comparison(&self) -> (String, String) {
        let expected = |node: &Node| format!("expected_{}", node.name.replace('.', "_"));
        let make = |node| {
            format!(
                "CREATE TEMPORARY TABLE {} AS {};",
                expected(node),
                self.filled(node, &node.sql, expected)
            )
        };
        let differs = |node: &Node| {
            let (own, other) = (&node.name, expected(node));
            let except = |one: &str, other: &str| {
                format!("EXISTS (SELECT * FROM {one} EXCEPT ALL SELECT * FROM {other})")
            };
            format!(
                "SELECT '{own}' AS model WHERE {} OR {}",
                except(own, &other),
                except(&other, own)
            )
        };
        let tables = self.nodes.iter().filter(|node| node.kind != Kind::View);
        (
            self.nodes.iter().map(make).collect(),
            Vec::from_iter(tables.map(differs)).join(" UNION ALL "),
        )
    }
}
