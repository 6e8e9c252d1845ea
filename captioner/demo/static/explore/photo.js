// The photo on show. The page holds the file, and sends it again whenever the server has lost its copy.

import { ask } from "../connection.js";
import { TOO_LARGE, isTooLarge } from "../settings.js";

const GONE = 410;

async function upload(file) {
  if (isTooLarge(file)) throw new Error(TOO_LARGE);
  const form = new FormData();
  form.append("files", file);
  return (await (await ask("gradio_api/upload", form)).json())[0];
}

export class Photo {
  #uploading;

  constructor(file) {
    this.file = file;
  }

  async ask(route, question) {
    const attempt = async () => ask(route, { ...question, path: await this.#path(), name: this.file.name });
    try {
      return await attempt();
    } catch (error) {
      if (error.status !== GONE) throw error;
      this.#uploading = undefined;
      return attempt();
    }
  }

  #path() {
    return (this.#uploading ??= upload(this.file).catch((error) => {
      this.#uploading = undefined;
      throw new Error(`${this.file.name}: ${error.message}`);
    }));
  }
}
