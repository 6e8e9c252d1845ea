// The photos in a drop or a chosen folder, as {name, file}. A name is a path from the folder's own name down.

import { settings, splitSuffix } from "./settings.js";

// These two are as in `library/listing.py`.
function isIgnored(name) {
  return name.startsWith(".") || settings.systemFolders.includes(name) || settings.overlaySuffixes.some((suffix) => name.endsWith(suffix));
}

function liveClips(found) {
  const stills = found.map(({ name }) => splitSuffix(name));
  return new Set(stills.flatMap(([stem, suffix]) => settings.clipsByStill[suffix.toLowerCase()]?.map((clip) => stem + clip) ?? []));
}

// A file that was chosen by itself is always tried. One that lay in a folder must have a photo's extension.
export function sift(found) {
  const visible = found.filter(({ name }) => !name.split("/").slice(1).some(isIgnored));
  const clips = liveClips(visible);
  const isPhoto = ([stem, suffix]) => settings.suffixes.includes(suffix.toLowerCase()) && !clips.has(stem + suffix.toLowerCase());
  const photos = visible.filter(({ name }) => !name.includes("/") || isPhoto(splitSuffix(name)));
  return { photos, others: visible.length - photos.length };
}

export const chosen = (files) => [...files].map((file) => ({ name: file.webkitRelativePath || file.name, file }));

// Must be called during the drop event, after which the browser empties the transfer.
export async function dropped(transfer) {
  const items = [...transfer.items].filter((item) => item.kind === "file");
  const found = items.map((item) => {
    const entry = item.webkitGetAsEntry();
    return entry?.isDirectory ? walk(entry, entry.name) : chosen([item.getAsFile()]);
  });
  return (await Promise.all(found)).flat();
}

async function walk(entry, name) {
  const call = (method) => new Promise(method);
  // A file that cannot be opened stays, without its content, so that it gets a card.
  if (entry.isFile) return [{ name, file: await call(entry.file.bind(entry)).catch(() => null) }];
  const [reader, children] = [entry.createReader(), []];
  for (let some; (some = await call(reader.readEntries.bind(reader))).length; ) children.push(...some);
  const wanted = children.filter((child) => !isIgnored(child.name));
  return (await Promise.all(wanted.map((child) => walk(child, `${name}/${child.name}`)))).flat();
}
