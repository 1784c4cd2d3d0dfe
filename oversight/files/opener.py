"""The program that `opening` starts: a file on standard input, the answer on standard output."""

import resource
import sys
import warnings
from io import BytesIO

import pypdfium2
from PIL import Image, ImageOps

MEMORY = 2**30
LONG_SIDE = 1600
MAX_PIXELS = 120_000_000
MAX_TEXT_PAGES = 500


def main(job: str, number: str = "1") -> bytes:
    data = sys.stdin.buffer.read()
    if job == "photo":
        return _as_jpeg(_photo(data))
    # PDFium runs a PDF's scripts only in a form environment, and none is set up.
    pdf = pypdfium2.PdfDocument(data)
    if job == "count":
        return b"%d" % len(pdf)
    if job == "text":
        if len(pdf) > MAX_TEXT_PAGES:
            sys.exit(f"It has more than {MAX_TEXT_PAGES} pages.")
        text = "\n".join(page.get_textpage().get_text_bounded() for page in pdf)
        return text.replace("\r\n", "\n").encode(errors="replace")
    page = pdf[int(number) - 1]
    return _as_jpeg(page.render(scale=LONG_SIDE / max(page.get_size())).to_pil())


def _photo(data: bytes) -> Image.Image:
    Image.MAX_IMAGE_PIXELS = MAX_PIXELS
    warnings.simplefilter("error", Image.DecompressionBombWarning)
    photo = Image.open(BytesIO(data), formats=["PNG", "JPEG", "GIF", "WEBP"])
    photo.thumbnail((LONG_SIDE, LONG_SIDE))
    return ImageOps.exif_transpose(photo)


def _as_jpeg(image: Image.Image) -> bytes:
    paper, drawn, out = Image.new("RGB", image.size, "white"), image.convert("RGBA"), BytesIO()
    paper.paste(drawn, mask=drawn)
    paper.save(out, "JPEG", quality=88)
    return out.getvalue()


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # A dump would outlive an erasure.
    if sys.platform == "linux":  # macOS refuses this limit.
        resource.setrlimit(resource.RLIMIT_AS, (MEMORY, MEMORY))
    sys.stdout.buffer.write(main(*sys.argv[1:]))
