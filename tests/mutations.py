"""A Hypothesis strategy for corrupted copies of valid messages."""

from hypothesis import strategies as st


@st.composite
def mutate_bytes(draw, original):
    data = bytearray(original)
    for _ in range(draw(st.integers(1, 4))):
        start = draw(st.integers(0, len(data)))
        new = draw(st.binary(max_size=4))
        data[start : start + draw(st.sampled_from([len(new), len(new), 0, 3, len(data)]))] = new
    return bytes(data)
