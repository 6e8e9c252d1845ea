// Takes photos from a file dialog, a drop, a paste, the camera or an example, and uploads them untouched.
// Gradio's own image input would show HEIC and TIFF as broken pictures, and needs uploads to be served back.

const single = props.most === 1;
const status = make("p.status", { role: "status" });
const input = make("input", { type: "file", accept: props.accept, hidden: "", id: `${single ? "photo" : "photos"}-file` });
input.multiple = !single;
input.onchange = () => {
  send([...input.files]);
  input.value = "";
};
let latest = 0;

async function send(files) {
  if (!files.length) return;
  const turn = ++latest;
  const problems = [];
  if (files.length > props.most) {
    if (!single) return report(`That is ${files.length} files. The limit is ${props.most}; “captioner caption” has none.`);
    problems.push("Only the first photo is shown. The Batch tab takes many.");
    files = files.slice(0, 1);
  }
  const uploaded = [];
  for (const [index, file] of files.entries()) {
    report(single ? "" : `Uploading ${index + 1} of ${files.length}…`);
    if (file.size > props.megabytes * 1e6) {
      problems.push(`${file.name}: larger than the limit of ${props.megabytes} MB.`);
      continue;
    }
    element.ariaBusy = true;
    try {
      uploaded.push({ path: (await upload(file)).path, orig_name: file.name });
    } catch {
      problems.push(`${file.name}: could not be uploaded.`);
    }
    element.ariaBusy = false;
    if (turn !== latest) return;
  }
  report(problems.join(" "));
  if (!uploaded.length) return;
  props.value = uploaded;
  trigger("upload");
}

function report(message) {
  status.textContent = message;
}

async function openCamera() {
  let stream;
  try {
    stream = await navigator.mediaDevices.getUserMedia({ video: { width: { ideal: 1280 } } });
  } catch {
    return report("No camera is available. The browser needs your permission, and a localhost or https address.");
  }
  const video = make("video", { autoplay: "", playsinline: "" });
  video.srcObject = stream;
  const shoot = () => {
    const canvas = make("canvas", { width: video.videoWidth, height: video.videoHeight });
    canvas.getContext("2d").drawImage(video, 0, 0);
    canvas.toBlob((blob) => send([new File([blob], "camera.jpg")]), "image/jpeg", 0.95);
    dialog.close();
  };
  const onclose = () => {
    stream.getTracks().forEach((track) => track.stop());
    dialog.remove();
  };
  const actions = make(
    "div.actions",
    {},
    make("button.action.primary", { onclick: shoot }, "Take the photo"),
    make("button.action", { onclick: () => dialog.close() }, "Cancel"),
  );
  const dialog = make("dialog.camera", { onclose, "aria-label": "Camera" }, video, actions);
  await video.play();
  element.append(dialog);
  dialog.showModal();
}

function example([name, link]) {
  const onclick = async () => send([new File([await (await fetch(link)).blob()], name)]);
  return make("button.example", { onclick, title: name }, make("img", { src: link, alt: `Example: ${name}` }));
}

// A drop or a paste anywhere goes to whichever picker is on show.
function accept(type, filesOf) {
  document.addEventListener(type, (event) => {
    const files = [...filesOf(event)];
    if (!element.offsetParent || !files.length) return;
    event.preventDefault();
    send(files);
  });
}
accept("drop", (event) => event.dataTransfer.files);
accept("paste", (event) => event.clipboardData.files);
document.addEventListener("dragover", (event) => event.dataTransfer.types.includes("Files") && event.preventDefault());

const choose = make("button.action.primary", { onclick: () => input.click() }, single ? "Choose a photo" : "Choose photos");
const others = single
  ? [make("button.action", { onclick: openCamera }, "Camera"), make("div.examples", {}, props.examples.map(example))]
  : [make("span.hint", {}, `or drop up to ${props.most} anywhere on the page`)];
fill(element, make("div.picker", {}, input, choose, others), status);
