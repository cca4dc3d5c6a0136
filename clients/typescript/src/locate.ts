/** Finds the socket and the user as the binary does, and has the binary start a daemon. */

import { execFile } from "node:child_process";
import { existsSync, readFileSync, realpathSync } from "node:fs";
import { homedir } from "node:os";
import { isAbsolute, join, resolve } from "node:path";
import { fileURLToPath } from "node:url";

import { MemorydError } from "./errors.js";

export interface Identity {
  socket: string;
  user: string;
  agent?: string;
  token?: string;
}

/** Only two settings above the first table are wanted, which is not worth a TOML reader. */
const SETTING =
  /^\s*["']?(socket|user)["']?\s*=\s*(?:"{1,3}((?:[^"\\\n]|\\.)+)"|'{1,3}([^'\n]+)'|([\w.+-]+))/gim;

/** Returns the folder that an XDG variable names, if it is set. */
function named(variable: string): string[] {
  const base = process.env[variable] ?? "";
  return isAbsolute(base) ? [join(base, "memoryd")] : [];
}

function folders(): { config: string; run: string } {
  const home = process.env.MEMORYD_HOME;
  if (home) return { config: home, run: home };
  if (process.platform === "darwin") {
    const library = join(homedir(), "Library");
    return {
      config: join(library, "Preferences/memoryd"),
      run: join(library, "Application Support/memoryd"),
    };
  }
  const config = join(homedir(), ".config/memoryd");
  const state = join(homedir(), ".local/share/memoryd");
  // The binary leaves this link for processes that lack the variable.
  const link = join(config, "moved-to");
  const moved = [...named("XDG_CONFIG_HOME"), ...(existsSync(link) ? [realpathSync(link)] : [])];
  return {
    config: moved.find((it) => existsSync(join(it, "config.toml"))) ?? config,
    run: named("XDG_DATA_HOME").find((it) => !existsSync(state) || existsSync(join(it, "data"))) ?? state,
  };
}

function saved(file: string): Partial<Record<string, string>> {
  if (!existsSync(file)) return {};
  const content = readFileSync(file);
  const encoding = { 0xff: "utf-16le", 0xfe: "utf-16be" }[content[0] ?? 0] ?? "utf-8";
  const [top = ""] = new TextDecoder(encoding).decode(content).split(/^\s*\[/m);
  return Object.fromEntries(
    Array.from(top.matchAll(SETTING), ([, name = "", escaped, literal, bare]) => [
      name.toLowerCase(),
      escaped ? (JSON.parse(`"${escaped}"`) as string) : (literal ?? bare),
    ]),
  );
}

/** An argument overrides a variable, which overrides the file. */
export function locate(given: Partial<Identity>): Identity {
  const { config, run } = folders();
  const { socket, user } = saved(join(config, "config.toml"));
  const inFile = socket?.startsWith("~/")
    ? join(homedir(), socket.slice(2))
    : socket && resolve(config, socket);
  return {
    socket: resolve(given.socket ?? process.env.MEMORYD_SOCKET ?? inFile ?? join(run, "memoryd.sock")),
    user: given.user ?? process.env.MEMORYD_USER ?? user ?? "default",
    agent: given.agent,
    token: (given.token ?? process.env.MEMORYD_TOKEN?.trim()) || undefined,
  };
}

/** Returns false if the binary is neither in this package nor on the PATH. */
export function startDaemon({ socket, user, token }: Identity, signal: AbortSignal): Promise<boolean> {
  const env = { ...process.env, MEMORYD_SOCKET: socket, MEMORYD_USER: user, MEMORYD_TOKEN: token };
  const bundled = fileURLToPath(new URL("../bin/memoryd", import.meta.url));
  return new Promise((done, fail) => {
    execFile(existsSync(bundled) ? bundled : "memoryd", ["start"], { env, signal }, (error, _, stderr) => {
      if (error && error.code !== "ENOENT")
        fail(new MemorydError("unavailable", stderr.trim() || error.message));
      else done(!error);
    });
  });
}
