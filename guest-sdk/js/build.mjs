// Bundles a project and this SDK, and makes components of them. `wasmill build` runs it in the project:
//
//     node build.mjs STEP MAIN WORK_FOLDER ESBUILD_FOLDER COMPONENTIZE_FOLDER ACORN_FOLDER
//
// It leaves WORK_FOLDER/STEP.out. The steps are:
//
//     base      a component of the SDK alone, which runs the script that is attached to it
//     script    the project as such a script; it is empty if the project cannot be one
//     snapshot  a component of the SDK and the project, whose top level has run

import { createHash } from "node:crypto";
import { cpSync, existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { SourceMap, createRequire } from "node:module";
import { join, relative } from "node:path";
import process from "node:process";
import { URL, fileURLToPath, pathToFileURL } from "node:url";

import { mayDefer } from "./deferred.mjs";
import { rewriteEmits } from "./emit-sites.mjs";

const [step, main, work, esbuildFolder, componentizeFolder, acornFolder] = process.argv.slice(2);
const sdk = fileURLToPath(new URL(".", import.meta.url));
const made = join(work, `${step}.out`);
const index = join(sdk, "src/index.ts");
/** All code that is evaluated has one name in a stack. A script starts this far down, so that its lines are its own. */
const SCRIPT_MARGIN = 1000;

/**
 * @param {string} folder
 * @param {string} name
 */
function tool(folder, name) {
  return import(pathToFileURL(createRequire(join(folder, "/")).resolve(name)).href);
}

/** @type {import("esbuild").Plugin} */
const refuseNode = {
  name: "wasmill",
  setup(build) {
    const text = "an operator runs in QuickJS, which has none of Node's modules";
    build.onResolve({ filter: /^node:/ }, () => ({ errors: [{ text }] }));
  },
};

/** @type {typeof import("esbuild")} */
const esbuild = await tool(esbuildFolder, "esbuild");

/**
 * A bundle, and for each of its lines the place in the project that it came from.
 * @param {import("esbuild").BuildOptions} options
 */
async function bundle(options) {
  const { outputFiles, warnings } = await esbuild.build({
    bundle: true,
    target: "es2023",
    sourcemap: "external",
    outfile: "bundle.js",
    ...options,
    plugins: [refuseNode, ...(options.plugins ?? [])],
    write: false,
  });
  const [map, code] = [".map", ".js"].map(
    (end) => outputFiles.find(({ path }) => path.endsWith(end))?.text ?? "",
  );
  const sources = new SourceMap(JSON.parse(map));
  const own = [relative(".", sdk), "wasmill:"];
  const places = code.split("\n").map((line, number) => {
    const entry = sources.findEntry(number, line.length);
    if (!("originalSource" in entry) || own.some((start) => entry.originalSource.startsWith(start)))
      return "";
    return `${entry.originalSource}:${entry.originalLine + 1}`;
  });
  if (!code.includes(".emit({")) return { code, places, warnings };
  return { code: rewriteEmits(code, await tool(acornFolder, "acorn")), places, warnings };
}

/**
 * The component's own module.
 * @param {"attached" | "bundled"} loader
 * @param {string} folder What the names of its files are relative to.
 */
function bundleModule(loader, folder) {
  return bundle({
    absWorkingDir: folder,
    entryPoints: [join(sdk, "src/component/exports.ts")],
    alias: {
      "wasmill-sdk": index,
      "project-main": main,
      "project-loader": join(sdk, `src/component/${loader}.ts`),
    },
    external: ["wasmill:*", "wasi:*"],
    format: "esm",
  }).catch((error) => {
    // esbuild has shown its own errors.
    if (error.errors) process.exit(1);
    throw error;
  });
}

/**
 * Takes `wasmill-sdk` from the base, which passes it to the script.
 * @type {import("esbuild").Plugin}
 */
const sdkOfBase = {
  name: "wasmill-sdk",
  setup(build) {
    build.onResolve({ filter: /^wasmill-sdk$/ }, () => ({ path: "sdk", namespace: "wasmill" }));
    build.onLoad({ filter: /^sdk$/, namespace: "wasmill" }, async () => {
      const { metafile } = await esbuild.build({
        entryPoints: [index],
        format: "esm",
        metafile: true,
        write: false,
      });
      return {
        contents: `export const { ${Object.values(metafile.outputs)[0].exports.join()} } = wasmillSdk;`,
      };
    });
  },
};

/** What `attached.ts` evaluates. If there is an error, the making of the snapshot shows it. */
async function script() {
  const bundled = await bundle({
    entryPoints: [main],
    plugins: [sdkOfBase],
    format: "iife",
    globalName: "wasmillProject",
    logLevel: "silent",
    logOverride: { "empty-import-meta": "error" },
  }).catch((error) => {
    if (!error.errors) throw error;
  });
  if (!bundled || mayDefer(bundled.code)) return "";
  const { code, places, warnings } = bundled;
  process.stderr.write((await esbuild.formatMessages(warnings, { kind: "warning" })).join(""));
  const margin = "\n".repeat(SCRIPT_MARGIN);
  const lines = JSON.stringify(margin + places.join("\n"));
  return `${margin}({ run(wasmillSdk) { "use strict"; ${code}return wasmillProject; }, places: ${lines} })`;
}

/** @param {string} jsSource */
async function componentize(jsSource) {
  const [witPath, moduleRoot] = ["wit", "bundle"].map((name) => join(work, name));
  const jsPath = join(moduleRoot, "bundle.js");
  cpSync(join(sdk, "world"), witPath, { recursive: true });
  cpSync(join(sdk, "wit"), join(witPath, "deps"), { recursive: true });
  mkdirSync(moduleRoot, { recursive: true });
  writeFileSync(jsPath, jsSource);
  /** @type {typeof import("componentize-qjs")} */
  const qjs = await tool(componentizeFolder, "componentize-qjs");
  return (await qjs.componentize({ witPath, world: "guest", jsSource, jsPath, moduleRoot, sync: true }))
    .component;
}

/**
 * What the top level of a module threw, without the tool's preamble and the SDK's frames.
 * @param {unknown} error
 * @param {string[]} places
 */
function explain(error, places) {
  return String(error)
    .replace(/^.*module evaluation: /s, "")
    .replace(/^(\s+at .*?)[^\s(]*bundle\.js:(\d+)(?::\d+)?(.*\n?)/gm, (_, start, line, end) =>
      places[line - 1] ? start + places[line - 1] + end : "",
    )
    .trimEnd();
}

/** It is not made again while its inputs stay the same. */
async function snapshot() {
  const { code, places } = await bundleModule("bundled", process.cwd());
  const source = `${code}function wasmillPlaces() { return ${JSON.stringify(places.join("\n"))}; }\n`;
  const stamp = join(work, "snapshot.stamp");
  const wit = readFileSync(join(sdk, "wit/operator.wit"));
  const inputs = createHash("sha256").update(componentizeFolder).update(wit).update(source).digest("hex");
  if (existsSync(made) && existsSync(stamp) && readFileSync(stamp, "utf8") === inputs) return;
  rmSync(stamp, { force: true });
  try {
    writeFileSync(made, await componentize(source));
    writeFileSync(stamp, inputs);
  } catch (error) {
    process.stderr.write(`${explain(error, places)}\n`);
    process.exitCode = 1;
  }
}

if (step === "script") writeFileSync(made, await script());
else if (step === "base") writeFileSync(made, await componentize((await bundleModule("attached", sdk)).code));
else await snapshot();
