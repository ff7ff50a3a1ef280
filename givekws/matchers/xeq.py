"""The matcher of XEQ-Matcher, which GIVE-KWS keeps: section 2.1 of the paper."""

from typing import Annotated, Literal

from pydantic import Field, PositiveInt
from torch import Tensor, nn

from givekws.frames import Frames
from givekws.layers import Dropout
from givekws.matchers.base import Matcher, matchers
from givekws.matchers.similarity import SimilarityMatrix

Size = Annotated[int, Field(ge=2)]


@matchers.register("xeq")
class Xeq(Matcher):
    """One enrolment-query comparison: from (batch, time, dim) frames on each side to a (batch, hidden) embedding.

    The paper pools along the query, and the official code along the enrolment. The similarity matrix is resized to
    `text_size`, `audio_size` or `video_size` along each stream.
    """

    def __init__(
        self,
        enroll_stream: str,
        query_stream: str,
        pool: Literal["query", "enroll"] = "query",
        text_size: Size = 40,
        audio_size: Size = 100,
        video_size: Size = 50,
        hidden: PositiveInt = 100,
        dropout: Annotated[float, Field(ge=0, lt=1)] = 0.1,
    ) -> None:
        super().__init__()
        sizes = {"text": text_size, "audio": audio_size, "video": video_size}
        self.pool, self.output_dim = pool, hidden
        self.enroll_size, self.query_size = sizes[enroll_stream], sizes[query_stream]
        width = self.enroll_size if pool == "query" else self.query_size
        self.query, self.key, self.value = (nn.Linear(width, width, bias=False) for _ in range(3))
        self.out = nn.Linear(width, width)
        self.attention_norm, self.feed_forward_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.feed_forward = nn.Sequential(nn.Linear(width, hidden), nn.ReLU(), nn.Linear(hidden, width))
        self.dropout = Dropout(dropout)
        self.gru = nn.GRUCell(width, hidden)
        self.final = nn.Linear(hidden, hidden)

    def forward(self, enroll: Frames, query: Frames) -> Tensor:
        # The cosine similarity matrix M, with a row for each frame of the enrolment.
        if self.pool == "query":
            similarity = SimilarityMatrix.between(enroll, query, (self.enroll_size, self.query_size))
        else:
            similarity = SimilarityMatrix.between(query, enroll, (self.query_size, self.enroll_size))

        # Max-pooling gives each row's best match, and the pooled vector attends over the full matrix.
        pooled = similarity.max_pool()
        x = self.dropout(self.attention_norm(pooled + self.attend(pooled, similarity)))
        x = self.dropout(self.feed_forward_norm(x + self.feed_forward(x)))

        # A recurrent layer sums it up, in its one step.
        return self.final(self.gru(x))

    def attend(self, pooled: Tensor, similarity: SimilarityMatrix) -> Tensor:
        """Attend from the (batch, rows) pooled vector p over the columns of M.

        With one attention query, the key and value projections need not meet every column:

            (Wq p)' (Wk M) = (Wk' Wq p)' M        (Wv M) a = Wv (M a)
        """
        logits = similarity.sum_rows(self.query(pooled) @ self.key.weight) / pooled.shape[1] ** 0.5
        return self.out(self.value(similarity.sum_columns(logits.softmax(1))))
