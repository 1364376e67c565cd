import { Gpu } from "/dist/index.js";
import { errorOf } from "/tests/helpers.js";

postMessage(await errorOf(await (await Gpu.open()).load("../models/dense.onnx"), "dense"));
