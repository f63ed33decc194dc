// Compiled by scripts/lint/typescript.sh, and never run: the settings fit the SDK, and tools keep their types.

import { generateText, type LanguageModel, streamText, tool, ToolLoopAgent } from "ai";
import { z } from "zod";

import { protect, sandboxTools } from "../../src/adapters/ai.js";
import type { Guard } from "../../src/index.js";

export async function use(guard: Guard, model: LanguageModel): Promise<number[]> {
  const lookup = tool({ inputSchema: z.object({ text: z.string() }), execute: ({ text }) => text.length });
  const settings = protect(guard, {
    tools: { ...sandboxTools(guard), lookup },
    toolApproval: { lookup: ({ text }) => (text.startsWith("-") ? "denied" : undefined) },
  });
  await streamText({ model, prompt: "", ...settings }).text;
  await new ToolLoopAgent({ model, ...settings }).generate({ prompt: "" });
  const { staticToolResults } = await generateText({ model, prompt: "", ...settings });
  return staticToolResults.flatMap((result) => (result.toolName === "lookup" ? [result.output] : []));
}
