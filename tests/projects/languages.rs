//! Each language that takes the journey.

use crate::journey::tests;

tests!(
    rust,
    Language {
        name: "rust",
        source: "src/lib.rs",
        faults: &[
            ("wasmill_sdk::export!", "static EXTRA: AtomicU64 = AtomicU64::new(0);\nwasmill_sdk::export!"),
            ("use serde::", "use std::sync::atomic::{AtomicU64, Ordering::Relaxed};\nuse serde::"),
            (
                "cx.emit(",
                r#"assert!(view.page != "/boom", "no such page: {}", view.page);
                let visits = visits + EXTRA.fetch_or((view.page == "/remember").into(), Relaxed);
                cx.emit("#,
            ),
        ],
        stack: &["panicked at src/lib.rs:", "on-columns"],
        missing: &["`cargo` is not on the PATH", "install Rust"],
    }
);

tests!(
    go,
    Language {
        name: "go",
        source: "main.go",
        faults: &[
            ("func main()", "var extra int64\n\nfunc main()"),
            (
                "cx.Emit(",
                r#"if view.Page == "/boom" { panic("no such page: " + view.Page) }
                visits += extra
                if view.Page == "/remember" { extra = 1 }
                cx.Emit("#,
            ),
        ],
        stack: &["at main.(*Visits).OnRecord (", "main.go:"],
        missing: &["`go` is not on the PATH", "install Go"],
    }
);

tests!(
    c,
    Language {
        name: "c",
        source: "operator.c",
        faults: &[
            ("#include <wasmill.h>", "#include <string.h>\n#include <wasmill.h>\nstatic int extra;"),
            (
                "wm_emit(",
                r#"if (strcmp(page, "/boom") == 0) WM_PANIC("no such page: %s", page);
                count += extra;
                extra |= strcmp(page, "/remember") == 0;
                wm_emit("#,
            ),
        ],
        stack: &["operator.c:", "at on_record"],
        missing: &["ziglang", "is missing", "PyPI", "`python3`"],
    }
);

tests!(
    python,
    Language {
        name: "python",
        source: "main.py",
        faults: &[
            ("class View(", "pages = set()\n\n\nclass View("),
            (
                "cx.emit(",
                r#"assert view["page"] != "/boom", "no such page: " + view["page"]
        visits += "/remember" in pages
        pages.add(view["page"])
        cx.emit("#,
            ),
        ],
        stack: &[r#"File "main.py", line 28, in on_record"#],
        missing: &["`python3` is not on the PATH", "install Python"],
    }
);

tests!(
    js,
    Language {
        name: "js",
        source: "main.js",
        faults: &[
            ("export default", "const pages = new Set();\nexport default"),
            (
                "cx.emit({ user: cx.key, page, visits });",
                r#"if (page === "/boom") throw new Error(`no such page: ${page}`);
                cx.emit({ user: cx.key, page, visits: visits + pages.has("/remember") });
                pages.add(page);"#,
            ),
        ],
        stack: &["at onRecord (main.js:22)"],
        missing: &["`node` is not on the PATH", "install Node"],
    }
);
