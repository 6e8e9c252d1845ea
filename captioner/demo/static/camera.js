// Taking a photo with the camera.

import { make } from "./elements.js";
import { warn } from "./messages.js";

export async function openCamera(take) {
  let stream;
  try {
    stream = await navigator.mediaDevices.getUserMedia({ video: { width: { ideal: 1280 } } });
  } catch {
    return warn("photo", "No camera is available. The browser needs your permission, and a localhost or https address.");
  }
  const video = make("video", { autoplay: "", playsinline: "", onplaying: () => (shutter.disabled = false) });
  video.srcObject = stream;
  const shoot = () => {
    const canvas = make("canvas", { width: video.videoWidth, height: video.videoHeight });
    canvas.getContext("2d").drawImage(video, 0, 0);
    canvas.toBlob((blob) => take(new File([blob], "camera.jpg")), "image/jpeg", 0.95);
    dialog.close();
  };
  const onclose = () => {
    stream.getTracks().forEach((track) => track.stop());
    dialog.remove();
  };
  const shutter = make("button.action.primary", { onclick: shoot, disabled: "" }, "Take the photo");
  const actions = make("div.actions", {}, shutter, make("button.action", { onclick: () => dialog.close() }, "Cancel"));
  const dialog = make("dialog.camera", { onclose, "aria-label": "Camera" }, video, actions);
  document.body.append(dialog);
  dialog.showModal();
}
