"""Recurrent decoders, from Show and Tell (Vinyals et al. 2015) to Show, Attend and Tell (Xu et al. 2015)."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from captioner.model.config import DecoderConfig, EncoderConfig
from captioner.networks.decoder import Decoder, Tensors

CELLS = {"lstm": nn.LSTMCell, "gru": nn.GRUCell, "rnn": nn.RNNCell}


class AdditiveAttention(nn.Module):
    """Bahdanau et al. 2015, with Xu et al.'s gate on the context."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.key = nn.Linear(width, width // 2)
        self.word_query = nn.Linear(width, width // 2, bias=False)
        self.hidden_query = nn.Linear(width, width // 2, bias=False)
        self.score = nn.Linear(width // 2, 1, bias=False)
        self.gate = nn.Linear(width, 1)

    def forward(
        self, hidden: Tensor, word_query: Tensor, keys: Tensor, grid: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Returns the context (B, K, W) and the scores (B, K, G)."""
        query = self.hidden_query(hidden) + word_query
        scores = (torch.tanh(keys[:, None] + query[:, :, None]) * self.score.weight.to(keys.dtype)).sum(-1)
        return torch.sigmoid(self.gate(hidden)) * (scores.softmax(-1) @ grid), scores


class RecurrentDecoder(Decoder):
    """Memory is the summary and, with attention, the grid's keys and values. State is each layer's."""

    def __init__(self, config: DecoderConfig, encoder: EncoderConfig, words: int, names: int = 0) -> None:
        super().__init__(config, encoder, words, names)
        width = config.width
        self.parts = 2 if config.kind == "lstm" else 1  # an LSTM has a cell beside its hidden state
        self.initial = nn.Linear(width, config.layers * self.parts * width)
        first = 2 * width if config.has_attention else width
        self.cells = nn.ModuleList(
            CELLS[config.kind](width if layer else first, width) for layer in range(config.layers)
        )
        if config.has_attention:
            self.attention = AdditiveAttention(width)
        self.output_input, self.output = nn.Linear(first + width, 2 * width), nn.Linear(2 * width, width)

    def begin(self, grid: Tensor, summary: Tensor) -> tuple[Tensors, Tensors]:
        state = torch.tanh(self.initial(grid.mean(1, keepdim=True))).chunk(
            self.config.layers * self.parts, -1
        )
        if self.config.has_attention:
            return (summary, self.attention.key(grid), grid.to(summary.dtype)), state
        return (summary,), state

    def read(self, words: Tensor, memory: Tensors, state: Tensors) -> tuple[Tensor, Tensor, Tensors]:
        if self.config.context != "initial":
            words = words + memory[0][:, None, None]
        words = self.drop(words).to(memory[0].dtype)
        # The last word joins the query, because the hidden state has not read it yet.
        queries = self.attention.word_query(words).unbind(2) if self.config.has_attention else ()

        outputs, scores = [], []
        for step, inputs in enumerate(words.unbind(2)):
            if queries:
                context, score = self.attention(state[-self.parts], queries[step], *memory[1:3])
                inputs = torch.cat([inputs, context], -1)
                scores.append(score[..., self.first_cell :])
            state = self._recur(inputs, state)
            outputs.append(torch.cat([state[-self.parts], inputs], -1))

        # The deep output layer sees the word and the context directly, beside the hidden state.
        hidden = self.output(
            self.drop(functional.relu(self.output_input(self.drop(torch.stack(outputs, 2)))))
        )
        attention = torch.stack(scores, 2).float().softmax(-1) if scores else hidden[..., :0].float()
        return hidden, attention, state

    def _recur(self, inputs: Tensor, state: Tensors) -> Tensors:
        shape = state[0].shape
        inputs, following = inputs.flatten(0, 1), []
        for layer, cell in enumerate(self.cells):
            own = tuple(part.flatten(0, 1) for part in state[layer * self.parts : (layer + 1) * self.parts])
            inputs = self.drop(inputs) if layer else inputs
            own = cell(inputs, own) if self.parts == 2 else (cell(inputs, own[0]),)
            inputs = own[0]
            following += [part.reshape(shape) for part in own]
        return tuple(following)
