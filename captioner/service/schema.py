"""The query's parameters, and the answers as the OpenAPI schema describes them."""

from dataclasses import fields
from typing import Literal

from pydantic import BaseModel, Field, field_validator

from captioner.decoding.options import MAX_BEAM, MAX_PROMPT_CHARACTERS, MAX_WORDS, Options

MAX_CHARACTERS = 2000


class Parameters(BaseModel, extra="forbid"):
    file_name: str | None = Field(
        None, max_length=MAX_CHARACTERS, description="The record's name for the photo; by default, the form's"
    )
    keywords: bool = Field(False, description="Add `keywords`")
    attention: bool = Field(False, description="Add `words` and `attention`")
    beam: int = Field(Options.beam, ge=1, le=MAX_BEAM, description="Beam width; 1 is greedy")
    n_best: int = Field(Options.n_best, ge=1, le=MAX_BEAM, description="Above 1, add `alternatives`")
    min_length: int = Field(Options.min_length, ge=1, le=MAX_WORDS, description="Fewest words")
    max_length: int | None = Field(Options.max_length, ge=1, le=MAX_WORDS, description="Most words")
    prefix: str = Field(Options.prefix, max_length=MAX_CHARACTERS, description="Words to start with")
    avoid: list[str] = Field([], description="Words never to use, such as `man,woman`")
    sample: bool = Field(Options.sample, description="Draw words at random in place of a search")
    temperature: float = Field(Options.temperature, description="For `sample`")
    seed: int = Field(Options.seed, ge=0, description="For `sample`")
    grammar: bool = Field(Options.grammar, description="Keep a caption from looping or ending in mid-phrase")
    min_confidence: float | None = Field(
        Options.min_confidence, ge=0, le=1, description="Below this, a caption is unsure"
    )
    prompt: str = Field(Options.prompt, max_length=MAX_PROMPT_CHARACTERS, description="For an `hf:` model")

    @field_validator("avoid")
    @classmethod
    def _short_enough(cls, words: list[str]) -> list[str]:
        if len(",".join(words)) > MAX_CHARACTERS:
            raise ValueError(f"should have at most {MAX_CHARACTERS} characters in all")
        return words

    def options(self) -> Options:
        return Options(**self.model_dump(include={field.name for field in fields(Options)}))


class Alternative(BaseModel):
    text: str
    confidence: float


class CaptionRecord(BaseModel):
    """A line of `captioner caption --format jsonl`."""

    file_name: str | None = Field(None, description="Only if the request names the photo")
    text: str
    confidence: float | None = Field(description="From 0 to 1")
    unsure: bool = Field(description="The text is probably wrong. Do not use it unchecked")
    alternatives: list[Alternative] = Field([], description="With `n_best` above 1")
    keywords: list[str] = Field([], description="With `keywords`; best first")
    words: list[str] = Field([], description="With `attention`")
    attention: list[list[list[float]]] | None = Field(
        None, description="With `attention`: for each word, the rows of a map of the upright photo"
    )


class Health(BaseModel):
    status: Literal["ok"]


class Problem(BaseModel):
    detail: str = Field(description="The cause, in one line")


_FILE = {"type": "string", "format": "binary"}
# Written out, because FastAPI would spool a body that it knew of to disk.
PHOTO_BODY = {
    "required": True,
    "content": {
        "application/octet-stream": {"schema": _FILE},
        "multipart/form-data": {
            "schema": {"type": "object", "properties": {"photo": _FILE}, "required": ["photo"]}
        },
    },
}
REFUSALS = {
    400: "The photo or the form cannot be read",
    401: "The bearer token is missing or wrong",
    408: "The upload stalled",
    413: "The body is too large",
    422: "A parameter is unknown or impossible",
    503: "The queue is full; try again",
}
