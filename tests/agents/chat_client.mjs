// Drives the AI SDK's own chat class, on which useChat is built. One JSON command a line.
import { createInterface } from "node:readline";

const [library, url, token] = process.argv.slice(2);
const ai = await import(library);
let chat, posts;

function open({ messages = [], live = false }) {
  posts = 0;
  const state = {
    status: "ready",
    messages,
    snapshot: (thing) => structuredClone(thing),
    pushMessage: (message) => state.messages.push(structuredClone(message)),
    popMessage: () => state.messages.pop(),
    replaceMessage: (index, message) => (state.messages[index] = structuredClone(message)),
  };
  const transport = new ai.DefaultChatTransport({
    api: url,
    headers: { authorization: `Bearer ${token}` },
    body: { live },
    fetch: (...request) => (posts++, fetch(...request)),
  });
  const sendAutomaticallyWhen = (chat) =>
    ai.lastAssistantMessageIsCompleteWithApprovalResponses(chat) ||
    ai.lastAssistantMessageIsCompleteWithToolCalls(chat) ||
    (live && chat.messages.at(-1).metadata?.status === "running");
  chat = new (class extends ai.AbstractChat {})({ state, transport, sendAutomaticallyWhen });
}

for await (const line of createInterface({ input: process.stdin })) {
  const [method, argument] = JSON.parse(line);
  await (method === "open" ? open(argument) : chat[method](argument));
  do await new Promise((resolve) => setTimeout(resolve, 30));
  while (chat.status === "submitted" || chat.status === "streaming");
  console.log(JSON.stringify({ messages: chat.messages, error: chat.error?.message ?? null, posts }));
}
