import os

# Many tests compare bit for bit, which only a CPU promises. This must precede importing mmengine.
if not os.environ.get('HPM_TEST_GPU'):
    os.environ['CUDA_VISIBLE_DEVICES'] = ''
