package floodmark.sim;

import java.nio.ByteBuffer;
import java.util.ArrayDeque;

/** Bytes that have arrived in pieces, and wait to be read. */
public final class ByteQueue {
  private final ArrayDeque<ByteBuffer> pieces = new ArrayDeque<>();

  /** Takes the array over, without copying it. */
  public void add(byte[] bytes) {
    pieces.add(ByteBuffer.wrap(bytes));
  }

  public boolean isEmpty() {
    return pieces.isEmpty();
  }

  /** Removes the oldest piece. */
  public ByteBuffer remove() {
    return pieces.remove();
  }

  /** Moves as many bytes as fit, and returns their number. */
  public int moveTo(ByteBuffer target) {
    int start = target.position();
    while (target.hasRemaining() && !pieces.isEmpty()) {
      ByteBuffer piece = pieces.element();
      int count = Math.min(piece.remaining(), target.remaining());
      target.put(piece.array(), piece.position(), count);
      if (!piece.position(piece.position() + count).hasRemaining()) {
        pieces.remove();
      }
    }
    return target.position() - start;
  }
}
