// Prints the median milliseconds of `check` and `decide`, for `cargo bench --bench packages`.

import { Guard } from "hexward";

const [command, calls] = process.argv.slice(2);
const guard = await Guard.open();

async function median(method) {
  const times = [];
  while (times.length < Number(calls)) {
    const began = performance.now();
    await guard[method]("Bash", { command });
    times.push(performance.now() - began);
  }
  return times.toSorted((one, other) => one - other)[times.length >> 1];
}

console.log(JSON.stringify(["Node", await median("check"), await median("decide")]));
await guard.close();
