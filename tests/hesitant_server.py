"""A scripted model that is sure and right on 60% of rows, and guesses on the rest."""

import zlib

from fake_server import FakeServer, target_of


def is_easy(request):
    return zlib.crc32(b"easy" + target_of(request).encode()) % 100 < 60


class Hesitant(FakeServer):
    def belief(self, request, labels):
        if is_easy(request) or len(labels) != 3:
            return super().belief(request, labels)
        guess = zlib.crc32(target_of(request).encode()) % 3
        return [0.4 if index == guess else 0.3 for index in range(3)]
