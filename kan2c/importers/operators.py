"""The ATen operators that a file may ask for. Others can touch files, or memory without checks.

Each may also come in place, with `_` after its name.
"""

_MOVES = """
    alias atleast_1d atleast_2d broadcast_tensors broadcast_to cat channel_shuffle chunk clone
    concat concatenate constant_pad_nd contiguous copy detach diag diag_embed diagonal embedding
    expand expand_as flatten flip fliplr gather hstack im2col index index_put index_select
    lift_fresh_copy mT masked_fill moveaxis movedim narrow numpy_T one_hot pad permute pixel_shuffle
    pixel_unshuffle reflection_pad1d reflection_pad2d repeat repeat_interleave replication_pad1d
    replication_pad2d reshape reshape_as roll scatter scatter_add index_add select select_scatter
    slice slice_scatter split split_with_sizes squeeze stack swapaxes swapdims t take take_along_dim
    tensor_split tile to _to_copy transpose tril triu type_as unbind unflatten unfold unsafe_chunk
    unsafe_split unsqueeze view view_as vstack
"""
_CONSTANTS = """
    arange empty empty_like eye fill full full_like linspace logspace meshgrid new_empty new_full
    new_ones new_zeros ones ones_like scalar_tensor zero zeros zeros_like item _local_scalar_dense
    sym_size sym_numel _assert_scalar _assert_tensor_metadata sym_constrain_range_for_size
"""
_POINTWISE = """
    abs absolute acos acosh add addcdiv addcmul arccos arcsin arctan asin asinh atan atanh ceil
    clamp clamp_max clamp_min clip cos cosh div divide erf erfc exp exp2 expm1 floor floor_divide
    fmod frac lerp lgamma log log10 log1p log2 logaddexp logit maximum minimum mul multiply
    nan_to_num neg negative pow reciprocal remainder round rsqrt rsub sgn sign sin sinc sinh
    special_erf special_expit sqrt square sub subtract tan tanh true_divide trunc xlogy
    eq ge gt le lt ne isfinite isinf isnan heaviside where bucketize searchsorted
    __and__ __or__ __xor__ __iand__ __ior__ bitwise_and bitwise_not bitwise_or bitwise_xor
    logical_and logical_not logical_or logical_xor
    celu elu gelu glu hardshrink hardsigmoid hardswish hardtanh leaky_relu log_sigmoid mish prelu
    relu relu6 selu sigmoid silu softplus softshrink threshold
    _conj conj complex imag polar real resolve_conj resolve_neg view_as_complex view_as_real
"""
_SUMS = """
    addmm baddbmm bilinear bmm cdist _cdist_forward cosine_similarity dot einsum linear matmul mm mv
    outer tensordot _weight_norm all amax amin any argmax argmin cumprod cumsum diff max mean min
    linalg_norm linalg_vector_norm logsumexp norm prod sort std std_mean sum topk var var_mean
    log_softmax _log_softmax softmax _softmax
"""
_LAYERS = """
    conv1d conv2d conv3d conv_transpose1d conv_transpose2d convolution embedding_bag _embedding_bag
    adaptive_avg_pool1d adaptive_avg_pool2d _adaptive_avg_pool2d adaptive_max_pool1d
    adaptive_max_pool2d avg_pool1d avg_pool2d avg_pool3d max_pool1d max_pool2d max_pool3d
    max_pool2d_with_indices upsample_bilinear2d upsample_linear1d upsample_nearest1d
    upsample_nearest2d batch_norm _native_batch_norm_legit_no_training group_norm instance_norm
    layer_norm native_group_norm native_layer_norm rms_norm
    alpha_dropout dropout feature_alpha_dropout feature_dropout
    gru gru_cell lstm lstm_cell rnn_relu rnn_relu_cell rnn_tanh rnn_tanh_cell
    scaled_dot_product_attention
"""
ALLOWED = frozenset((_MOVES + _CONSTANTS + _POINTWISE + _SUMS + _LAYERS).split())
