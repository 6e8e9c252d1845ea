"""The Gradio page: `answers` runs the models, `page` lays it out, `static/` draws it, `server` serves it."""
