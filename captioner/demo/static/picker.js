// Takes photos from a file dialog, a drop, a paste, the camera or an example, untouched.

import { openCamera } from "./camera.js";
import { byId } from "./elements.js";
import { chosen, dropped, sift } from "./folders.js";
import { warn } from "./messages.js";

// `take` is given {photos, others}.
export function onPhotos(take) {
  const takeFiles = (files) => files.length && take(sift(chosen(files)));

  for (const opener of document.querySelectorAll("[data-opens]")) {
    const input = byId(opener.dataset.opens);
    opener.onclick = () => input.click();
    input.onchange = () => {
      takeFiles(input.files);
      input.value = "";
    };
  }
  byId("camera").onclick = () => openCamera((file) => takeFiles([file]));
  for (const example of document.querySelectorAll(".example")) {
    example.onclick = async () => takeFiles([new File([await (await fetch(example.firstChild.src)).blob()], example.title)]);
  }

  document.onpaste = (event) => {
    // Text that is copied from a document often comes with a picture of itself.
    const isTyping = event.target.matches?.("input, textarea") && event.clipboardData.types.includes("text/plain");
    if (!isTyping && takeFiles(event.clipboardData.files)) event.preventDefault();
  };
  document.ondragover = (event) => void (event.dataTransfer.types.includes("Files") && event.preventDefault());
  document.ondrop = (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    dropped(event.dataTransfer).then(
      (found) => take(sift(found)),
      (error) => warn("photo", `A folder could not be read, so nothing was added: ${error.message}`),
    );
  };
}
