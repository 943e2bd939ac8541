batch = batch_join = shuffle_batch = shuffle_batch_join = None
