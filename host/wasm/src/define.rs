//! Reads the manifest's tables that name a component.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use wasmill_core::manifest::Table;
use wasmill_core::operator::{OperatorFactory, WindowGuestFactory, WindowRole};
use wasmill_core::plan::{Input, Routing, Shape, TimeUse};
use wasmill_core::warn;

use crate::console::GuestLog;
use crate::declared::{Declared, Role, StateKind};
use crate::plan::Wiring;
use crate::program::Program;
use crate::replay::Recorder;
use crate::settings::Settings;
use crate::{operator, window};

const SOURCE_EXTENSIONS: [&str; 8] = ["rs", "py", "js", "mjs", "ts", "go", "c", "h"];
/// Copying a project leaves its files' times this close, in any order.
const COPY_TIME: Duration = Duration::from_millis(250);

/// Reads an operator of type `wasm`.
pub fn define(table: &Table<'_>, shape: &mut Shape) -> Option<Box<dyn OperatorFactory>> {
    let wiring = read_inputs(table, shape);
    let replay_dir = table.optional("replay_dir");
    let program = load(table, Settings::read(table, true)?, shape)?;
    let declared = &program.declared;
    if declared.role != Some(Role::Operator) {
        table.problem("component", "it works inside a window, so its operator needs `type = \"window\"`");
        return None;
    }
    misfits(declared, wiring).into_iter().for_each(|(key, why)| table.problem(key, why));
    shape_operator(&program, shape);
    let recorder = replay_dir.map(|folder| Recorder::new(table.name(), folder));
    Some(Box::new(operator::Factory::new(table.name(), program, wiring, recorder)))
}

/// Adds to a shape what an operator's guest declares.
pub fn shape_operator(program: &Program, shape: &mut Shape) {
    let declared = &program.declared;
    for input in shape.inputs.iter_mut().filter(|input| !matches!(input.routing, Routing::Broadcast { .. })) {
        input.fields = declared.fields.clone().unwrap_or_default();
    }
    if declared.expires_in_event_time() {
        shape.time = TimeUse::Needs;
    }
    shape.schema.tables = declared.tables();
    shape.summary = program.settings.component.file_name().unwrap_or_default().display().to_string();
}

/// Adds to a shape what any guest declares.
pub fn shape_guest(program: &Program, shape: &mut Shape) {
    shape.side_outputs.clone_from(&program.declared.outputs);
    shape.schema.code = Some(program.hash.clone());
}

/// See [`wasmill_core::operator::LoadWindowGuest`].
pub fn load_window_guest(table: &Table<'_>, shape: &mut Shape) -> Option<Arc<dyn WindowGuestFactory>> {
    let program = load(table, Settings::read(table, false)?, shape)?;
    let role = window_role(&program.declared).map_err(|problem| table.problem("component", problem)).ok()?;
    let log = Arc::new(GuestLog::new(table.name(), program.settings.limits.log_rate));
    Some(Arc::new(window::Factory { program, role, log }))
}

/// How a guest takes part in a window, or why it cannot.
pub fn window_role(declared: &Declared) -> Result<WindowRole, &'static str> {
    match declared.role {
        _ if declared.role != Some(Role::Operator) && !declared.tables().is_empty() => {
            Err("it declares state or keeps memory, which a guest inside a window cannot")
        }
        Some(Role::Aggregate) => Ok(WindowRole::Fold),
        Some(Role::WindowFunction) => Ok(WindowRole::Function),
        _ => Err("it is neither an aggregate nor a window function, so its operator needs `type = \"wasm\"`"),
    }
}

fn load(table: &Table<'_>, settings: Settings, shape: &mut Shape) -> Option<Arc<Program>> {
    let program = Program::load(settings).map_err(|error| table.problem("component", error)).ok()?;
    warn_if_stale(&program.settings.component);
    shape_guest(&program, shape);
    Some(program)
}

fn read_inputs(table: &Table<'_>, shape: &mut Shape) -> Wiring {
    let key: Option<Vec<String>> = table.optional("key");
    let keyed = |name, key: Option<Vec<String>>| Input {
        routing: key.map_or(Routing::Any, Routing::Keyed),
        ..Input::read(table, name)
    };
    let mut is_keyed = table.has("key");
    if table.has("left") | table.has("right") {
        if table.has("input") {
            table.problem("input", "an operator has either `input`, or `left` and `right`");
        }
        let keys = ["left_key", "right_key"].map(|name| table.optional(name).or_else(|| key.clone()));
        match keys.each_ref().map(|key| key.as_ref().map(Vec::len)) {
            [Some(left), Some(right)] if left != right => {
                table.problem("right_key", format_args!("it has {right} fields and the left key has {left}"));
            }
            [Some(_), None] => drop(table.require("right_key")),
            [None, Some(_)] => drop(table.require("left_key")),
            _ => {}
        }
        is_keyed |= keys.iter().any(Option::is_some);
        shape.inputs.extend(["left", "right"].into_iter().zip(keys).map(|(name, key)| keyed(name, key)));
    } else {
        shape.inputs.push(keyed("input", key));
    }
    let first = table.optional("broadcast_first");
    let broadcast_port = table.has("broadcast").then_some(shape.inputs.len() as u16);
    if broadcast_port.is_some() {
        let routing = Routing::Broadcast { first: first.unwrap_or(false) };
        shape.inputs.push(Input { routing, ..Input::read(table, "broadcast") });
    } else if first.is_some() {
        table.problem("broadcast_first", "there is no `broadcast` input");
    }
    Wiring { is_keyed, broadcast_port }
}

/// How the inputs do not suit what the guest declares, each with the manifest's key.
pub fn misfits(declared: &Declared, wiring: Wiring) -> Vec<(&'static str, String)> {
    let mut found = Vec::new();
    for state in &declared.states {
        let needed = match state.kind {
            kind if kind.is_keyed() && !wiring.is_keyed => "key",
            StateKind::Broadcast if wiring.broadcast_port.is_none() => "broadcast",
            _ => continue,
        };
        let kind = state.kind.name();
        let name = &state.name;
        found.push((
            "component",
            format!("it has the {kind} state `{name}`, so the operator needs `{needed}`"),
        ));
        break;
    }
    if wiring.broadcast_port.is_some() && !declared.takes_broadcast {
        found.push(("broadcast", "the component does not export `broadcast-handler`".to_owned()));
    }
    found
}

/// Warns of a source file beside the component, or in `src` there, that changed after it was built.
fn warn_if_stale(component: &Path) {
    let modified = |path: &Path| path.metadata().and_then(|metadata| metadata.modified()).ok();
    let built = modified(component).unwrap_or(SystemTime::UNIX_EPOCH) + COPY_TIME;
    let folder = component.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."));
    let files =
        [folder.to_owned(), folder.join("src")].into_iter().flat_map(std::fs::read_dir).flatten().flatten();
    let is_source = |path: &Path| {
        let stem = path.file_stem().unwrap_or_default().to_string_lossy();
        path.extension().is_some_and(|found| SOURCE_EXTENSIONS.iter().any(|known| found == *known))
            && !stem.split(['_', '.', '-']).any(|word| matches!(word, "test" | "tests"))
    };
    let mut paths = files.map(|file| file.path());
    if let Some(source) =
        paths.find(|path| is_source(path) && modified(path).is_some_and(|time| time > built))
    {
        let component = component.display();
        let source = source.display();
        warn!("{component} is older than its source {source}; `wasmill build` rebuilds it");
    }
}
