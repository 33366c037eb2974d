// Unpacks the audit, and only then loads the modules, so that none of them has to wait for it.

const holder = document.getElementById("audit");
const text = atob(holder.textContent);
const bytes = new Uint8Array(text.length);
for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
holder.unpacked = await new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
await import("main.js");
