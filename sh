Train in many short rounds, with SCAFFOLD and momentum by default

Fifteen long rounds left a model about ten points behind the same network on pooled rows. Streams
make rounds cheap, so spend them: 45 for dense models and 150 for others, at a falling rate. Send
trainable numbers in 16 bits, keep frozen weights at home once all parties hold them, and fix the
statistics of BatchNorm after the first rounds. Named settings and stored studies keep their meaning.
