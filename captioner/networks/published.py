"""Show, Attend and Tell as it was published (Xu et al. 2015), with soft or hard attention.

Unlike the other decoders it reads the encoder's own cells and nothing else: no summary and no names. The
shapes are those of `decoder`, with C the cells' channels.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from captioner.model.config import EncoderConfig
from captioner.networks.decoder import Decoder, Started, Tensors

# The share of captions that hard attention reads by the expected cell in training, to lower the variance.
EXPECTED_SHARE = 0.5


class PublishedDecoder(Decoder):
    """Memory is the cells' keys and the cells. State is the LSTM's."""

    def add_layers(self, encoder: EncoderConfig, names: int) -> None:
        width, narrow, channels = self.config.width, self.config.attention_width, encoder.channels
        self.names = None
        self.cell_initial = nn.Linear(channels, 2 * width)
        self.cell_key = nn.Linear(channels, narrow)
        self.query = nn.Linear(width, narrow, bias=False)
        self.score = nn.Linear(narrow, 1, bias=False)
        self.gate = nn.Linear(width, 1)
        # The LSTM's matrix is in three parts, so that a caption's words go through theirs all at once.
        self.word_gates = nn.Linear(width, 4 * width)
        self.hidden_gates = nn.Linear(width, 4 * width, bias=False)
        self.cell_gates = nn.Linear(channels, 4 * width, bias=False)
        self.hidden_output = nn.Linear(width, width)
        self.cell_output = nn.Linear(channels, width, bias=False)
        self.word_output = nn.Linear(width, self.embedding.num_embeddings, bias=False)

    def start(self, cells: Tensor, summary: Tensor, noise: Tensor | None = None) -> Started:
        cells = (cells - self.cell_mean) * self.cell_scale
        state = torch.tanh(self.cell_initial(cells.mean(1, keepdim=True))).chunk(2, -1)
        cells = cells.to(state[0].dtype)
        return Started((self.cell_key(cells), cells), state, ())

    def advance(self, tokens: Tensor, memory: Tensors, state: Tensors) -> tuple[Tensors, Tensor, Tensors]:
        """Outside `sample`, hard attention reads the expected cell too, so that a caption is repeatable."""
        return self._read(tokens, memory, state, None)[:3]

    def sample(self, tokens: Tensor, memory: Tensors, state: Tensors) -> tuple[Tensors, Tensor, Tensor]:
        """`advance` for training hard attention: some captions read one drawn cell for each word.

        In place of the state it returns the log-chance of each draw (B, K, T), which is 0 for the others.
        """
        drawing = torch.rand(*tokens.shape[:2], 1, device=tokens.device) >= EXPECTED_SHARE
        features, attention, _, drawn = self._read(tokens, memory, state, drawing)
        chances = attention.gather(-1, torch.stack(drawn, 2))[..., 0]
        return features, attention, chances.log() * drawing

    def logits(self, hidden: Tensor, copies: Tensor | None = None, twins: Tensor | None = None) -> Tensor:
        return functional.linear(hidden, self.word_output.weight, self.word_bias)

    def _read(
        self, tokens: Tensor, memory: Tensors, state: Tensors, drawing: Tensor | None
    ) -> tuple[Tensors, Tensor, Tensors, list[Tensor]]:
        (keys, cells), (hidden, kept) = memory, state
        words = self.embedding(tokens) * self.config.width**0.5
        steps, drawn = [], []
        for word_gates in self.word_gates(words).unbind(2):
            mixed = (keys[:, None] + self.query(hidden)[:, :, None]).tanh_()
            attention = shares = (mixed * self.score.weight.to(keys.dtype)).sum(-1).float().softmax(-1)
            if drawing is not None:
                drawn.append(_draw(attention))
                shares = torch.where(drawing, torch.zeros_like(shares).scatter_(-1, drawn[-1], 1), shares)
            context = torch.sigmoid(self.gate(hidden)) * (shares @ cells)
            gates = word_gates + self.hidden_gates(hidden) + self.cell_gates(context)
            admit, keep, show, news = gates.chunk(4, -1)
            kept = keep.sigmoid() * kept + admit.sigmoid() * news.tanh()
            hidden = show.sigmoid() * kept.tanh()
            steps.append((hidden, context, attention))

        hiddens, contexts, attention = (torch.stack(part, 2) for part in zip(*steps, strict=True))
        deep = torch.tanh(words + self.hidden_output(self.drop(hiddens)) + self.cell_output(contexts))
        return (self.drop(deep),), attention, (hidden, kept), drawn


def _draw(attention: Tensor) -> Tensor:
    """One cell (B, K, 1) by its chance. `multinomial` would raise on the NaNs that the loop reports."""
    return (attention.detach() / torch.empty_like(attention).exponential_()).argmax(-1, keepdim=True)
