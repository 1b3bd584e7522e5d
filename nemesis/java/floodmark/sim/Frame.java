package floodmark.sim;

import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;

/** A batch of messages, as it is written or read. Bytes and texts follow their lengths. */
public final class Frame {
  private ByteBuffer buffer;

  Frame(ByteBuffer buffer) {
    this.buffer = buffer;
  }

  ByteBuffer buffer() {
    return buffer;
  }

  private ByteBuffer withRoom(int bytes) {
    if (buffer.remaining() < bytes) {
      buffer = ByteBuffer.allocate((buffer.position() + bytes) * 2).put(buffer.flip());
    }
    return buffer;
  }

  Frame putChoice(Enum<?> choice) {
    withRoom(1).put((byte) choice.ordinal());
    return this;
  }

  Frame putBoolean(boolean value) {
    withRoom(1).put((byte) (value ? 1 : 0));
    return this;
  }

  public Frame putInt(int value) {
    withRoom(Integer.BYTES).putInt(value);
    return this;
  }

  Frame putLong(long value) {
    withRoom(Long.BYTES).putLong(value);
    return this;
  }

  public Frame putBytes(ByteBuffer bytes) {
    withRoom(Integer.BYTES + bytes.remaining()).putInt(bytes.remaining()).put(bytes);
    return this;
  }

  Frame putText(String text) {
    return putBytes(ByteBuffer.wrap(text.getBytes(StandardCharsets.UTF_8)));
  }

  <T> T getChoice(T[] choices) {
    return choices[buffer.get()];
  }

  boolean getBoolean() {
    return buffer.get() != 0;
  }

  int getInt() {
    return buffer.getInt();
  }

  long getLong() {
    return buffer.getLong();
  }

  byte[] getBytes() {
    byte[] bytes = new byte[getInt()];
    buffer.get(bytes);
    return bytes;
  }

  String getText() {
    return new String(getBytes(), StandardCharsets.UTF_8);
  }
}
