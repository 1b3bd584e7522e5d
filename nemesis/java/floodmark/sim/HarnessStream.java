package floodmark.sim;

/** A stream of bytes both ways, of which floodmark holds the other end. */
public interface HarnessStream {
  /** floodmark has written these bytes. */
  void send(byte[] bytes);

  /** floodmark will write no more. */
  void shutdown();

  /** floodmark has dropped its end. */
  void close();

  /** floodmark has read so many more of the bytes that it was sent. */
  void consumed(int bytes);
}
