// node tools/wasm/run.mjs FILE.wasm
import { readFileSync } from "node:fs";

const print = (start, len) => console.log(new TextDecoder().decode(new Uint8Array(exports.memory.buffer, start >>> 0, len)));
const { exports } = (await WebAssembly.instantiate(readFileSync(process.argv[2]), { host: { print } })).instance;
exports.check();
