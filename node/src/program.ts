/** Finding hexward's program. */

import { accessSync, constants, existsSync, realpathSync, statSync } from "node:fs";
import { createRequire } from "node:module";
import { homedir } from "node:os";
import { delimiter, dirname, isAbsolute, join, relative, resolve, sep } from "node:path";

import { HexwardError } from "./errors.js";

/** The one that was installed with this package, or else the first on `PATH` that is outside the project. */
export function findProgram(cwd: string): string {
  const found = bundled() ?? onPath(real(cwd));
  if (found) return found;
  throw new HexwardError(
    "no_program",
    "the program hexward is neither installed with this package nor on PATH outside the project; " +
      "install it, or name it with `program`",
  );
}

function bundled(): string | undefined {
  try {
    return createRequire(import.meta.url).resolve(`@hexward/${process.platform}-${process.arch}/bin/hexward`);
  } catch {
    return undefined;
  }
}

function onPath(cwd: string): string | undefined {
  // A command may have written what lies in the project. A home folder is no project.
  const top = checkoutAround(cwd) ?? cwd;
  const isInProject = (path: string) => isWithin(path, top) && !isWithin(real(homedir()), top);
  return (process.env.PATH ?? "")
    .split(delimiter)
    .filter(isAbsolute)
    .map((folder) => join(folder, "hexward"))
    .find((file) => isProgram(file) && ![file, real(dirname(file)), real(file)].some(isInProject));
}

function checkoutAround(folder: string): string | undefined {
  if (existsSync(join(folder, ".git"))) return folder;
  return dirname(folder) === folder ? undefined : checkoutAround(dirname(folder));
}

function isWithin(path: string, folder: string): boolean {
  return relative(folder, path).split(sep)[0] !== "..";
}

function real(path: string): string {
  return existsSync(path) ? realpathSync(path) : resolve(path);
}

function isProgram(file: string): boolean {
  try {
    accessSync(file, constants.X_OK);
    return statSync(file).isFile();
  } catch {
    return false;
  }
}
