//! What is set on a table is seen and kept, however many plain tables came before it.

use alluvia_plugin_sdk::serde_json::json;
use alluvia_plugin_sdk::{Connection, Layout, Query, Step};

use super::{Db, Project, main};

fn refresh(db: &mut Db, name: &str) {
    let (stage, layout) = (main("stage"), Layout::new());
    let query = Query::Sql("SELECT 1 AS id".to_owned());
    db.apply(Step::CreateAs { table: stage.clone(), query, layout: layout.clone() }).unwrap();
    db.session.begin().unwrap();
    db.apply(Step::Replace { table: main(name), stage, layout }).unwrap();
    db.session.commit().unwrap();
}

/// Enough refreshes for the catalog to be listed once for all tables.
fn refresh_many(db: &mut Db) {
    (0..12).for_each(|_| refresh(db, "plain"));
}

#[test]
fn what_was_set_before_or_since_the_catalog_was_listed_survives() {
    for (set, shown) in [
        ("COMMENT ON TABLE T IS 'c'", "tables() WHERE comment = 'c'"),
        ("COMMENT ON COLUMN T.id IS 'c'", "columns() WHERE comment = 'c'"),
        ("CREATE INDEX i ON T (id)", "indexes()"),
        ("ALTER TABLE T ALTER id SET NOT NULL", "constraints() WHERE table_name = 't'"),
        ("ALTER TABLE T ALTER id SET DEFAULT 7", "columns() WHERE column_default = '7'"),
    ] {
        for lists_again in [false, true] {
            let project = Project::new();
            let [mut db, mut other] = [(); 2].map(|()| project.connect(json!({})));
            db.run("CREATE TABLE T (id int)");
            other.session.begin().unwrap();
            other.run(set);
            refresh_many(&mut db);
            other.session.commit().unwrap();
            if lists_again {
                refresh_many(&mut db);
            }
            let defaulted = db.session.table(&main("t")).unwrap().unwrap().defaulted;
            assert_eq!(defaulted.len(), usize::from(set.contains("DEFAULT")), "{set}");
            refresh(&mut db, "t");
            assert_eq!(db.show(&format!("SELECT count(*) FROM duckdb_{shown}")), "1", "{set}");
        }
    }
}
